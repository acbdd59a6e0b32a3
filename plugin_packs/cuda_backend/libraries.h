#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cudnn_graph.h>

#include "kernels/cuda/context.h"

namespace mini_infer::cuda_backend {

// A stream's handles to NVIDIA's libraries, each made on first use.
class Libraries {
 public:
  // It is made and used while the device is active.
  Libraries(CUcontext stream_context, cudaStream_t stream)
      : stream_context_(stream_context), stream_(stream) {}

  Libraries(const Libraries&) = delete;
  Libraries& operator=(const Libraries&) = delete;
  ~Libraries();

  cudnnHandle_t cudnn();
  cublasHandle_t cublas();
  cublasLtHandle_t cublaslt();

 private:
  CUcontext stream_context_;
  cudaStream_t stream_;

  // The primary context in which the handles below were made.
  uint64_t context_id_ = 0;

  cudnnHandle_t cudnn_ = nullptr;
  cublasHandle_t cublas_ = nullptr;
  cublasLtHandle_t cublaslt_ = nullptr;
};

}  // namespace mini_infer::cuda_backend
