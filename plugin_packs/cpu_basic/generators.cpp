// The operators that make a tensor from a description, and Trilu.
#include <cstring>

#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/common/onnx/movement.h"

namespace mini_infer::cpu_packs {
namespace {

struct ConstantOfShape : MovingPlugin<ConstantOfShape, ConstantOfShapeParam> {
  static constexpr int kFirstSetting = 0;

  void enqueue(const Call& call) const {
    const OutputTensor y = call.output();
    fill(call, y, param().value ? Element::of(param().value.tensor(), scalar_type(y)) : Element());
  }
};

struct Range : CPUPlugin<Range, NoParam> {
  using Types = TypeList<float, double, int16_t, int32_t, int64_t>;

  template <class T>
  static void enqueue(const Call& call) {
    using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
    const Wide start = *call.input(0).data<T>();
    const Wide delta = *call.input(2).data<T>();
    T* y = call.output().data<T>();
    const int64_t count = call.output().size();
    for (int64_t i = 0; i < count; ++i) {
      y[i] = static_cast<T>(start + static_cast<Wide>(i) * delta);
    }
  }
};

struct EyeLike : MovingPlugin<EyeLike, EyeLikeParam> {
  void enqueue(const Call& call) const {
    const OutputTensor y = call.output();
    const Element one = Element::of(1, scalar_type(y));
    const int64_t columns = y.dim(1);
    const int64_t k = clamp_size(param().k, -y.dim(0), columns);

    fill(call, y, {});
    for (int64_t row = max<int64_t>(-k, 0); row < min(y.dim(0), columns - k); ++row) {
      std::memcpy(advance(y.raw(), (row * columns + row + k) * element_bytes(y)), one.bytes,
                  element_bytes(y));
    }
  }
};

struct Trilu : MovingPlugin<Trilu, TriluParam> {
  static constexpr int kFirstSetting = 1;

  static void configure(const Setup& setup) { setup.offer_in_place(); }

  void enqueue(const Call& call) const {
    const OutputTensor y = call.output();
    const int64_t rows = y.dim(-2);
    const int64_t columns = y.dim(-1);
    const int64_t bytes = element_bytes(y);
    const int64_t k = TriluParam::diagonal(call);

    copy_input_to_output(call);
    const int64_t all_rows = y.size() / columns;
    for (int64_t row = 0; row < all_rows; ++row) {
      const int64_t diagonal = row % rows + k;
      const int64_t begin = param().upper ? 0 : clamp_size<int64_t>(diagonal + 1, 0, columns);
      const int64_t end = param().upper ? clamp_size<int64_t>(diagonal, 0, columns) : columns;
      std::memset(advance(y.raw(), (row * columns + begin) * bytes), 0, (end - begin) * bytes);
    }
  }
};

REGISTER_PLUGIN(ConstantOfShape, "", "ConstantOfShape");
REGISTER_PLUGIN(Range, "", "Range");
REGISTER_PLUGIN(EyeLike, "", "EyeLike");
REGISTER_PLUGIN(Trilu, "", "Trilu");

}  // namespace
}  // namespace mini_infer::cpu_packs
