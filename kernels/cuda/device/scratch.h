#pragma once

#include "kernels/cuda/types.h"

namespace mini_infer::cuda {

// Hands out the parts of a workspace. Without one it only adds up their sizes, so the code that
// uses the parts also says how much it needs.
class Scratch {
 public:
  explicit Scratch(void* workspace = nullptr) : start_(static_cast<char*>(workspace)) {}

  template <typename T>
  T* take(int64_t count) {
    T* part = start_ != nullptr ? reinterpret_cast<T*>(start_ + bytes_) : nullptr;
    bytes_ += ceil_div(count * sizeof(T), kVectorBytes) * kVectorBytes;
    return part;
  }

  size_t bytes() const { return bytes_; }

 private:
  char* start_;
  size_t bytes_ = 0;
};

}  // namespace mini_infer::cuda
