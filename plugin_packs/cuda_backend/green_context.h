// Where our streams live, so that recording on them cannot collide with the rest of the process.
//
// CUDA forbids waiting for a whole context while one of its streams is being captured, in every
// capture mode: the wait fails, the capture is lost, and the driver may crash. We cannot keep other
// threads from calling cudaDeviceSynchronize, so we never capture in the primary context. A green
// context shares its memory, its kernels and its turn on the GPU, but has streams of its own.
#pragma once

#include "kernels/cuda/context.h"

namespace mini_infer::cuda_backend {

class GreenContext {
 public:
  // It has all of the device's multiprocessors.
  explicit GreenContext(int device);
  GreenContext(const GreenContext&) = delete;
  GreenContext& operator=(const GreenContext&) = delete;
  ~GreenContext();

  CUcontext get() const { return context_; }
  cudaStream_t create_stream() const;

 private:
  decltype(cuGreenCtxDestroy)* destroy_;
  CUgreenCtx green_ = nullptr;
  CUcontext context_ = nullptr;
};

}  // namespace mini_infer::cuda_backend
