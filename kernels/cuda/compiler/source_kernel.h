#pragma once

#include <cuda.h>

#include <mutex>
#include <string>

#include "kernels/cuda/compiler/kernel_cache.h"
#include "kernels/cuda/types.h"

namespace mini_infer::cuda {

// A kernel that NVRTC compiles from source. It must be `extern "C"`, be named `formula`, and wait
// for the previous kernel as those in device/launch.cuh do.
class SourceKernel {
 public:
  // The process's one kernel with this source, for GPUs like the current one. Like a pack's own
  // kernels, it is never unloaded.
  static SourceKernel& of(const std::string& source);

  // For any thread. Only a kernel that is not in the cache loads NVRTC. Returns whether it did.
  bool compile(const KernelCache& cache);

  // Hands it to the driver, before its first launch.
  void load();

  void launch(int blocks, int threads, void** arguments, cudaStream_t stream) const;

  SourceKernel(std::string source, int architecture)
      : source_(std::move(source)), architecture_(architecture) {}

 private:
  std::string source_;
  int architecture_;  // such as 90

  std::mutex mutex_;
  std::string code_;
  CUkernel kernel_ = nullptr;
};

}  // namespace mini_infer::cuda
