// What this pack's files share.
#pragma once

#include "plugin_packs/common/cuda/tensors.h"
#include "plugin_packs/common/detection/makers.h"

namespace mini_infer::cuda_packs {

using namespace detection_ops;

inline int int_dim(const Tensor& tensor, int axis) {
  require(tensor.dim(axis) <= INT32_MAX, "an axis is too long for the CUDA kernels");
  return static_cast<int>(tensor.dim(axis));
}

// In each of its maker's domains. detection_ops has the schemas.
template <class Plugin>
bool add_in_domains(Domains domains, const char* op_type) {
  for (const char* domain : domains) {
    add_plugin<Plugin>(domain, op_type);
  }
  return true;
}

}  // namespace mini_infer::cuda_packs
