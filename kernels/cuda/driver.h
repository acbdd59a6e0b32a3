#pragma once

#include <cuda.h>

#include <string>

#include "kernels/cuda/error.h"

namespace mini_infer::cuda {

// Asked of the runtime, so that a pack loads, and can say what is missing, without a driver.
template <typename Function>
Function* driver_function(const char* name, unsigned since_version = 12000) {
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &function, since_version, cudaEnableDefault), name);
  if (function == nullptr) {
    throw Error(std::string("the NVIDIA driver has no ") + name);
  }
  return reinterpret_cast<Function*>(function);
}

inline void check(CUresult status, const char* action) {
  // The runtime's errors have the driver's numbers.
  check(static_cast<cudaError_t>(status), action);
}

}  // namespace mini_infer::cuda
