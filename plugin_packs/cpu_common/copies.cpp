#include "plugin_packs/cpu_common/copies.h"

namespace mini_infer::cpu_packs {

std::vector<LoopAxis> copy_axes(Span<int64_t> dims, const Tensor& source, const Tensor& target) {
  std::vector<LoopAxis> axes(dims.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    axes[axis] = {dims[axis], {target.strides()[axis], source.strides()[axis]}};
  }
  return axes;
}

void offer_aliases(const Setup& setup, const Copies& copies) {
  if (setup.output_count() != 1) {
    return;
  }
  for (const Copy& copy : copies) {
    const int64_t size = copy.loop.size();
    if (copy.source < 0 || size == 0 || size != setup.input(copy.source).size() ||
        !copy.loop.is_dense(0) || !copy.loop.is_dense(1)) {
      continue;
    }
    if (size == setup.output().size()) {
      setup.offer_view(copy.source);
    } else {
      setup.offer_part(copy.source, copy.target_offset * element_bytes(setup.output()));
    }
  }
}

void run_copies(const Call& call, const Copies& copies, const Element& filler) {
  for (const Copy& copy : copies) {
    const OutputTensor output = call.output(copy.target);
    const int64_t bytes = element_bytes(output);
    const void* base = copy.source == Copy::kFiller   ? filler.bytes
                       : copy.source == Copy::kOutput ? output.raw()
                                                      : call.input(copy.source).raw();

    const void* source = advance(base, copy.source_offset * bytes);
    void* target = advance(output.raw(), copy.target_offset * bytes);
    if (source != target) {
      cpu::copy_strided(copy.loop, bytes, source, target, parallel_of(call));
    }
  }
}

}  // namespace mini_infer::cpu_packs
