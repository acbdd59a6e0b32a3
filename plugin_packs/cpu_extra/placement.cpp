// The operators that write elements where their data says: OneHot, ReverseSequence, TensorScatter.
#include "kernels/cpu/extra/placement.h"
#include "kernels/cpu/basic/indexing.h"
#include "plugin_packs/common/cpu/copies.h"
#include "plugin_packs/common/onnx/indexing.h"

namespace mini_infer::cpu_packs {
namespace {

class OneHot : public MovingPlugin<OneHot, OneHotParam> {
 public:
  enum Input { kIndices, kDepth, kValues };

  bool accept(Node node) {
    counts_from_end_ = node.version() >= 11;
    return true;
  }

  static void configure(const Setup& setup) {
    setup.reserve_workspace(setup.input(kIndices).size() * sizeof(int64_t));
  }

  void enqueue(const Call& call) const {
    const OutputTensor y = call.output();
    auto* indices = call.workspace<int64_t>();
    cast_elements(call, call.input(kIndices), ScalarType::kInt64, indices);
    fill(call, y, Element::of(call.input(kValues), scalar_type(y)));
    cpu::mark_indices(view_of(split_at(y, param().axis)), indices, counts_from_end_,
                      advance(call.input(kValues).raw(), element_bytes(y)), element_bytes(y),
                      y.raw());
  }

 private:
  bool counts_from_end_ = false;
};

struct ReverseSequence : CopyPlugin<ReverseSequence, ReverseSequenceParam> {
  Copies describe(const Call& call) const {
    const Tensor x = call.input(0);
    const int64_t steps = x.dims()[param().time_axis];
    const int64_t time_stride = x.strides()[param().time_axis];
    std::vector<CopyAxis> axes = copy_axes(x.dims(), x, x);
    axes[param().batch_axis].size = 1;

    Copies copies;
    int64_t start = 0;
    for (const int64_t length : input_or_field(call, 1)) {
      require(0 <= length && length <= steps, "a sequence's length is ", length,
              ", but must be from 0 to ", steps);
      const int64_t end = start + length * time_stride;
      axes[param().time_axis] = {length, time_stride, -time_stride};
      copies.push_back({axes, max(end - time_stride, start), start});
      axes[param().time_axis] = {steps - length, time_stride, time_stride};
      copies.push_back({axes, end, end});
      start += x.strides()[param().batch_axis];
    }
    return copies;
  }
};

class TensorScatter : public MovingPlugin<TensorScatter, TensorScatterParam> {
 public:
  enum Input { kCache, kUpdate, kStarts };

  bool accept(Node node) {
    cache_is_update_ = node.input(kCache) == node.input(kUpdate);
    return true;
  }

  void configure(const Setup& setup) const {
    const AxisSplit update = split_at(setup.input(kUpdate), param().axis);
    setup.reserve_workspace(update.outer * update.length * sizeof(int64_t));
    if (!cache_is_update_) {
      setup.offer_in_place();
    }
  }

  void enqueue(const Call& call) const {
    const OutputTensor y = call.output();
    const AxisSplit update = split_at(call.input(kUpdate), param().axis);
    const int64_t length = split_at(y, param().axis).length;
    const Integers starts = input_or_field(call, kStarts, Integers(y.dim(0)));
    const bool is_circular = param().is_circular();

    auto* offsets = call.workspace<int64_t>();
    for (int64_t outer = 0; outer < update.outer; ++outer) {
      const int64_t start = starts[outer / (update.outer / y.dim(0))];
      require(start >= 0 && (is_circular || start <= length - update.length), "an update at ",
              start, " does not fit a cache of length ", length);
      for (int64_t i = 0; i < update.length; ++i) {
        offsets[outer * update.length + i] = outer * length + (start % length + i) % length;
      }
    }

    copy_input_to_output(call);
    cpu::scatter_slices({offsets, update.outer * update.length, update.inner, scalar_type(y)},
                        call.input(kUpdate).raw(), y.raw());
  }

 private:
  bool cache_is_update_ = false;
};

REGISTER_PLUGIN(OneHot, "", "OneHot");
REGISTER_PLUGIN(ReverseSequence, "", "ReverseSequence");
REGISTER_PLUGIN(TensorScatter, "", "TensorScatter");

}  // namespace
}  // namespace mini_infer::cpu_packs
