#include "plugin_packs/common/cpu/copies.h"

namespace mini_infer::cpu_packs {

PreparedCopies prepare(const Copies& copies) {
  PreparedCopies prepared;
  for (const Copy& copy : copies) {
    std::vector<LoopAxis> axes;
    axes.reserve(copy.axes.size());
    for (const CopyAxis& axis : copy.axes) {
      axes.push_back({axis.size, {axis.target_stride, axis.source_stride}});
    }
    prepared.push_back({copy, StridedLoop(axes)});
  }
  return prepared;
}

void offer_aliases(const Setup& setup, const Copies& copies) {
  if (setup.output_count() != 1) {
    return;
  }
  for (const Copy& copy : copies) {
    if (!keeps_bytes(copy, setup)) {
      continue;
    }
    if (copy.size() == setup.output().size()) {
      setup.offer_view(copy.source);
    } else {
      setup.offer_part(copy.source, copy.target_offset * element_bytes(setup.output()));
    }
  }
}

void run_copies(const Call& call, const PreparedCopies& copies, const Element& filler) {
  for (const auto& [copy, loop] : copies) {
    const OutputTensor output = call.output(copy.target);
    const int64_t bytes = element_bytes(output);
    const void* base = copy.source == Copy::kFiller   ? filler.bytes
                       : copy.source == Copy::kOutput ? output.raw()
                                                      : call.input(copy.source).raw();

    const void* source = advance(base, copy.source_offset * bytes);
    void* target = advance(output.raw(), copy.target_offset * bytes);
    if (source != target) {
      cpu::copy_strided(loop, bytes, source, target, parallel_of(call));
    }
  }
}

}  // namespace mini_infer::cpu_packs
