#pragma once

#include "plugin_packs/common/cuda/tensors.h"

namespace mini_infer::cuda_packs {

// An operator that reads all its inputs at a place before it writes there, in either layout.
template <class Derived, class Param = NoParam>
class Elementwise : public CUDAPlugin<Derived, Param> {
 public:
  void formats(Formats& formats) const { add_both_layouts(formats); }

  void configure(const Setup& setup) const {
    const Tensor y = setup.output();
    for (int index = 0; index < setup.input_count(); ++index) {
      const Tensor x = setup.input(index);
      if (x.dtype() == y.dtype() && x.dims() == y.dims()) {
        setup.offer_in_place(index);
      }
    }
  }
};

}  // namespace mini_infer::cuda_packs
