#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

namespace mini_infer::cuda {

// Every function in this folder reports failure by throwing this.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void check(cudaError_t status, const char* action) {
  if (status != cudaSuccess) {
    // Otherwise the next caller of cudaGetLastError would be blamed for it.
    static_cast<void>(cudaGetLastError());
    throw Error(std::string(action) + " failed: " + cudaGetErrorString(status));
  }
}

}  // namespace mini_infer::cuda
