// The bases for plugins that run on CUDA devices, in a pack that needs cuda_backend:
//
//   __global__ void twice(int64_t size, const float* x, float* y) {
//     if (const int64_t i = thread_index(); i < size) {
//       y[i] = 2 * x[i];
//     }
//   }
//
//   struct Twice : SimpleCUDAPlugin<Twice> {
//     void enqueue(const Call& call) const {
//       const OutputTensor y = call.output();
//       launch(call, twice, y.size(), call.input(0).data<float>(), y.data<float>());
//     }
//   };
//   REGISTER_PLUGIN(Twice, "custom", "Twice");
//   MINI_INFER_PACK("1.0.0", "cuda", "cuda_backend");
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime_api.h>

#include "mini_infer/sdk.h"

// The libraries' handles, declared here so that a pack that uses neither needs neither's headers.
struct cudnnContext;
struct cublasContext;
struct cublasLtContext;

namespace mini_infer::sdk {

// CUDA's own 16-bit floats serve in a TypeList as Half and BFloat16 do.
MINI_INFER_DATA_TYPE(__half, kFloat16);
MINI_INFER_DATA_TYPE(__nv_bfloat16, kBFloat16);

inline void check_cuda(cudaError_t status, const char* action) {
  if (status != cudaSuccess) {
    // Otherwise the next caller of cudaGetLastError would be blamed for it.
    static_cast<void>(cudaGetLastError());
    fail(status == cudaErrorMemoryAllocation ? MI_OUT_OF_MEMORY : MI_BACKEND_ERROR, action,
         " failed: ", cudaGetErrorString(status));
  }
}

#ifdef __CUDACC__

__device__ inline int64_t thread_index() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

namespace detail {

// It is compiled for the same GPUs as the plugin's own kernels.
template <class Plugin>
__global__ void empty_kernel() {}

template <class Plugin>
void require_code_for_this_gpu() {
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(&attributes, empty_kernel<Plugin>);
  if (status != cudaErrorNoKernelImageForDevice && status != cudaErrorInvalidDeviceFunction) {
    return check_cuda(status, "loading the pack's kernels");
  }
  static_cast<void>(cudaGetLastError());

  int device = 0;
  cudaDeviceProp gpu{};
  check_cuda(cudaGetDevice(&device), "cudaGetDevice");
  check_cuda(cudaGetDeviceProperties(&gpu, device), "cudaGetDeviceProperties");

  std::string built;
  for (const int architecture : {__CUDA_ARCH_LIST__}) {
    built += concat(built.empty() ? "" : ", ", "sm_", architecture / 10);
  }
  fail(MI_NOT_IMPLEMENTED, "it was built for another GPU (", built, "), and ", +gpu.name, " is sm_",
       gpu.major, gpu.minor, ". Rebuild it with CMAKE_CUDA_ARCHITECTURES=native");
}

}  // namespace detail

#endif

// A plugin whose tensors are in a GPU's memory, and whose enqueue queues work on the call's stream.
template <class Derived, class Param>
class CUDAPlugin : public PluginBase<Derived, Param> {
 public:
  static constexpr const char* kDevice = "cuda";

  // Hide this with false if enqueue waits for the stream, or does work of its own on the host that
  // a replayed CUDA graph would miss.
  static constexpr bool kRecordable = true;

  static cudaStream_t get_cuda_stream(const Call& call) {
    return static_cast<cudaStream_t>(call.handle("stream", kToolkitMajorVersion));
  }

  // The back end makes each handle on first use, and binds it to the call's stream. Leave its
  // settings as they are: other plugins share it.
  static cudnnContext* get_cudnn_handle(const Call& call, int major_version = 9) {
    return static_cast<cudnnContext*>(call.handle("cudnn", major_version));
  }

  static cublasContext* get_cublas_handle(const Call& call) {
    return static_cast<cublasContext*>(call.handle("cublas", kToolkitMajorVersion));
  }

  static cublasLtContext* get_cublaslt_handle(const Call& call) {
    return static_cast<cublasLtContext*>(call.handle("cublaslt", kToolkitMajorVersion));
  }

#ifdef __CUDACC__
  // Queues kernel(size, arguments...) on at least `size` threads.
  template <class Kernel, class... Arguments>
  static void launch(const Call& call, Kernel* kernel, int64_t size, Arguments... arguments) {
    constexpr int kThreads = 256;
    if (size > 0) {
      const auto blocks = static_cast<unsigned>((size + kThreads - 1) / kThreads);
      kernel<<<blocks, kThreads, 0, get_cuda_stream(call)>>>(size, arguments...);
      check_cuda(cudaGetLastError(), "launching a kernel");
    }
  }

  static std::unique_ptr<IPlugin> create(Node node) {
    detail::require_code_for_this_gpu<Derived>();
    return PluginBase<Derived, Param>::create(node);
  }
#endif

 private:
  static constexpr int kToolkitMajorVersion = CUDART_VERSION / 1000;
};

template <class Derived>
using SimpleCUDAPlugin = CUDAPlugin<Derived, NoParam>;

}  // namespace mini_infer::sdk
