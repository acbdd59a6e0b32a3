// Using a GPU from a thread that belongs to somebody else.
#pragma once

#include <cstdint>

#include "kernels/cuda/driver.h"

namespace mini_infer::cuda {

// The context that CUDA's runtime, and so every other library, uses for the device.
CUcontext primary_context(int device);

CUcontext current_context();

// Tells the current context from all others that the process has had, so what is remembered under
// it is forgotten after cudaDeviceReset. It is 0 for none.
uint64_t current_context_id();

// Makes the context current, and lets the thread allocate, free and wait without spoiling a graph
// that another thread is capturing. Calls nest.
//
// cudaSetDevice could not be undone: setting the earlier device again would open that one.
void enter_context(CUcontext context);
void leave_context() noexcept;

// The same for a scope. It serves destructors too, so it leaves a failure to the calls within.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context) noexcept;
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  bool has_entered_;
};

// A deleter that any thread may call. It belongs to the context in which it was made.
template <auto kDestroy>
class DestroyInContext {
 public:
  // There is nobody left to tell of a failure here, and the next synchronize reports its cause.
  void operator()(auto* handle) const {
    const ContextScope scope(context_);
    static_cast<void>(kDestroy(handle));
  }

 private:
  CUcontext context_ = current_context();
};

}  // namespace mini_infer::cuda
