// What the operators on sequences and on optionals share.
#pragma once

#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/common/onnx/containers.h"

namespace mini_infer::cpu_packs {

// Items keep the model's type, so there is only the one format.
template <class Derived, class Param = NoParam>
class ContainerPlugin : public MovingPlugin<Derived, Param> {
 public:
  static constexpr bool kContainers = true;

  static void formats(Formats& formats) {
    const Node node = formats.node();
    if (formats.dtype() == (node.input(0) ? node.input(0) : node.output()).dtype()) {
      formats.add();
    }
  }
};

// Output 0 becomes a copy of the item.
inline void give_item(const Call& call, const Tensor& item) {
  // A scalar has no size to be late.
  const OutputTensor y =
      call.output().rank() == 0 ? call.output() : call.allocate_output(0, item.dims().to_vector());
  cpu::copy_bytes(item.raw(), y.raw(), static_cast<int64_t>(item.bytes()), parallel_of(call));
}

}  // namespace mini_infer::cpu_packs
