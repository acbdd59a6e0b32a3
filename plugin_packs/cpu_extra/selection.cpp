// The operators whose data decides how large their output is.
#include "kernels/cpu/extra/selection.h"
#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/common/onnx/indexing.h"

namespace mini_infer::cpu_packs {
namespace {

// Output 0 becomes these slices of input 0.
void select_slices(const Call& call, const SelectionParam& param, const Integers& indices) {
  const Tensor x = call.input(0);
  const AxisSplit split = param.split(x);
  Integers dims = param.axis ? x.dims().to_vector() : Integers(1);
  dims[param.axis ? normalize_axis(*param.axis, x.rank()) : 0] = std::ssize(indices);

  cpu::gather_slices({split.outer, split.length, split.inner * element_bytes(x), indices.data(),
                      std::ssize(indices)},
                     x.raw(), call.allocate_output(0, dims).raw(), parallel_of(call));
}

struct NonZero : MovingPlugin<NonZero> {
  static void configure(const Setup& setup) { setup.reserve_workspace(setup.input(0).size()); }

  static void enqueue(const Call& call) {
    const Tensor x = call.input(0);
    cast_elements(call, x, ScalarType::kBool, call.workspace());
    Integers positions = cpu::positions_of_true(call.workspace<uint8_t>(), x.size());
    const OutputTensor y = call.allocate_output(0, {x.rank(), std::ssize(positions)});
    cpu::write_coordinates(std::move(positions), x.strides().to_vector(), y.data<int64_t>());
  }
};

struct Compress : MovingPlugin<Compress, SelectionParam> {
  void enqueue(const Call& call) const {
    const Tensor condition = call.input(1);
    const Integers indices =
        cpu::positions_of_true(static_cast<const uint8_t*>(condition.raw()), condition.size());
    if (!indices.empty()) {
      checked_index(indices.back(), param().split(call.input(0)).length);
    }
    select_slices(call, param(), indices);
  }
};

class Unique : public ComputingPlugin<Unique, SelectionParam> {
 public:
  enum Output { kValues, kFirsts, kInverse, kCounts };

  void enqueue(const Call& call) const {
    const auto groups = equal_slices(call.input(0));
    Integers firsts;
    Integers counts;
    for (const cpu::SliceGroup& group : groups) {
      for (size_t i = 0; call.has_output(kInverse) && i < group.size(); ++i) {
        call.output(kInverse).data<int64_t>()[group[i]] = std::ssize(firsts);
      }
      firsts.push_back(group.front());
      counts.push_back(std::ssize(group));
    }

    select_slices(call, param(), firsts);
    give(call, kFirsts, firsts);
    give(call, kCounts, counts);
  }

 private:
  std::vector<cpu::SliceGroup> equal_slices(const Tensor& x) const {
    const AxisView view = view_of(param().split(x));
    if (x.dtype() == DataType::kString) {
      return cpu::group_equal_slices(view, ScalarType::kInt64, ranks_of(x).data(), param().sorted);
    }
    return cpu::group_equal_slices(view, scalar_type(x), x.raw(), param().sorted);
  }

  // Numbers that compare as the strings do.
  static Integers ranks_of(const Tensor& x) {
    const std::span strings(x.data<String>(), x.size());
    std::vector<std::string_view> sorted(strings.size());
    std::ranges::transform(strings, sorted.begin(), &String::view);
    std::ranges::sort(sorted);

    Integers ranks;
    for (const String string : strings) {
      ranks.push_back(std::ranges::lower_bound(sorted, string.view()) - sorted.begin());
    }
    return ranks;
  }

  static void give(const Call& call, int output, const Integers& list) {
    if (call.has_output(output)) {
      std::copy(list.begin(), list.end(),
                call.allocate_output(output, {std::ssize(list)}).data<int64_t>());
    }
  }
};

REGISTER_PLUGIN(NonZero, "", "NonZero");
REGISTER_PLUGIN(Compress, "", "Compress").accepts(movable_types());
REGISTER_PLUGIN(Unique, "", "Unique").accepts({DataType::kString});

}  // namespace
}  // namespace mini_infer::cpu_packs
