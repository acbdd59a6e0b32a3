// Registers the device type "cuda", so that the host needs no CUDA library.
#include <cublas_v2.h>
#include <nvtx3/nvToolsExt.h>

#include <memory>
#include <utility>

#include "kernels/cuda/gather.h"
#include "kernels/cuda/products/cublas_matmul.h"
#include "kernels/cuda/products/cudnn_descriptor.h"
#include "mini_infer/sdk/cuda.h"
#include "plugin_packs/common/stock_pack.h"

STOCK_PACK("cuda", "");

namespace mini_infer::cuda_backend {
namespace {

using sdk::check_cuda;
using sdk::fail;

template <auto kDestroy>
struct Destroy {
  // There is nobody left to tell of a failure here, and the next synchronize reports its cause.
  void operator()(auto* handle) const { static_cast<void>(kDestroy(handle)); }
};

template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

std::string cuda_version_text(int version) {
  return sdk::concat(version / 1000, ".", version % 1000 / 10);
}

int count_devices() {
  int driver = 0;
  check_cuda(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  if (driver == 0) {
    fail(MI_BACKEND_ERROR,
         "no NVIDIA driver was found (libcuda.so.1). Install one, or run on the device cpu");
  }
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    fail(MI_BACKEND_ERROR, "the NVIDIA driver supports CUDA ", cuda_version_text(driver),
         ", but the CUDA packs were built with ", cuda_version_text(CUDART_VERSION),
         ". Update the driver, or rebuild with an older toolkit");
  }
  if (status == cudaErrorNoDevice) {
    fail(MI_BACKEND_ERROR,
         "the NVIDIA driver shows no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES");
  }
  check_cuda(status, "starting CUDA");
  return count;
}

class Device {
 public:
  class Stream;
  class Event;
  class Recording;

  explicit Device(int id) : id_(id) {
    const int count = count_devices();
    sdk::require(0 <= id && id < count, "there is no device cuda:", id,
                 "; the last is cuda:", count - 1);

    cudaDeviceProp properties{};
    check_cuda(cudaGetDeviceProperties(&properties, id), "cudaGetDeviceProperties");
    if (properties.major < 8) {
      fail(MI_NOT_IMPLEMENTED, +properties.name, " has compute capability ", properties.major, ".",
           properties.minor, ", but the CUDA packs need 8.0 (Ampere) or later");
    }
    description_ = sdk::concat(+properties.name, ", CUDA ", cuda_version_text(CUDART_VERSION),
                               ", cuDNN ", cudnnGetVersion(), ", cuBLASLt ", cublasLtGetVersion());
    activate();
  }

  const char* describe() const { return description_.c_str(); }

  void activate() const { check_cuda(cudaSetDevice(id_), "cudaSetDevice"); }

  void* allocate(mi_memory memory, size_t bytes) const {
    activate();
    const bool pinned = memory == MI_MEMORY_PINNED;
    void* data = nullptr;
    const cudaError_t status = pinned ? cudaMallocHost(&data, bytes) : cudaMalloc(&data, bytes);
    check_cuda(status,
               sdk::concat("allocating ", bytes, " bytes of ", pinned ? "pinned" : "GPU", " memory")
                   .c_str());
    return data;
  }

  void deallocate(mi_memory memory, void* data) const {
    activate();
    check_cuda(memory == MI_MEMORY_PINNED ? cudaFreeHost(data) : cudaFree(data), "freeing memory");
  }

 private:
  int id_;
  std::string description_;
};

class Device::Stream {
 public:
  explicit Stream(const Device& device)
      : fault_(static_cast<cuda::IndexFault*>(
            device.allocate(MI_MEMORY_PINNED, sizeof(cuda::IndexFault)))) {
    *fault_ = {};
    cudaStream_t stream = nullptr;
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a CUDA stream");
    stream_.reset(stream);
  }

  cudaStream_t get() const { return stream_.get(); }

  void copy(mi_direction direction, void* destination, const void* source, size_t bytes) const {
    constexpr cudaMemcpyKind kKinds[] = {cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost,
                                         cudaMemcpyDeviceToDevice};
    check_cuda(cudaMemcpyAsync(destination, source, bytes, kKinds[direction], get()),
               "copying memory");
  }

  void fill(void* destination, uint8_t byte, size_t bytes) const {
    check_cuda(cudaMemsetAsync(destination, byte, bytes, get()), "filling GPU memory");
  }

  void synchronize() {
    check_cuda(cudaStreamSynchronize(get()), "work on the GPU");
    const cuda::IndexFault fault = std::exchange(*fault_, {});
    sdk::require(fault.raised == 0, "a gather or a scatter on the GPU met the index ", fault.index,
                 ", which is outside an axis of size ", fault.axis_size);
  }

  void* handle(std::string_view name, int major_version) {
    const auto require_version = [&](int own) {
      if (major_version != own) {
        fail(MI_NOT_IMPLEMENTED, "it was built for ", name, " ", major_version,
             ", but cuda_backend has version ", own);
      }
    };
    if (name == "stream") {
      require_version(CUDART_VERSION / 1000);
      return get();
    }
    if (name == "cudnn") {
      require_version(CUDNN_MAJOR);
      return cudnn();
    }
    if (name == "cublas" || name == "cublaslt") {
      require_version(CUBLAS_VER_MAJOR);
      return name == "cublas" ? static_cast<void*>(cublas()) : cublaslt();
    }
    if (name == "index_fault") {
      require_version(1);
      return fault_.get();
    }
    fail(MI_NOT_IMPLEMENTED, "cuda_backend has no handle named '", name, "'");
  }

  // Relaxed, so that a handle can still be made on first use, and other threads can allocate.
  void begin_recording() const {
    check_cuda(cudaStreamBeginCapture(get(), cudaStreamCaptureModeRelaxed),
               "starting a CUDA graph");
  }

  void wait_for_native(void* native) { order(static_cast<cudaStream_t>(native), get()); }
  void make_native_wait(void* native) { order(get(), static_cast<cudaStream_t>(native)); }

  // Nsight shows these ranges. Without a profiler they cost a few nanoseconds.
  void begin_range(const char* name) const { nvtxRangePushA(name); }
  void end_range() const { nvtxRangePop(); }

 private:
  // A wait holds on to the work that the event stood for then, so one event serves them all.
  void order(cudaStream_t first, cudaStream_t second) {
    if (!handover_) {
      cudaEvent_t event = nullptr;
      check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate");
      handover_.reset(event);
    }
    check_cuda(cudaEventRecord(handover_.get(), first), "cudaEventRecord");
    check_cuda(cudaStreamWaitEvent(second, handover_.get()), "cudaStreamWaitEvent");
  }

  cudnnHandle_t cudnn() {
    if (!cudnn_) {
      cudnnHandle_t handle = nullptr;
      cuda::check(cudnnCreate(&handle), "cudnnCreate");
      cudnn_.reset(handle);
      cuda::check(cudnnSetStream(handle, get()), "cudnnSetStream");
    }
    return cudnn_.get();
  }

  cublasHandle_t cublas() {
    if (!cublas_) {
      cublasHandle_t handle = nullptr;
      cuda::check(cublasCreate(&handle), "cublasCreate");
      cublas_.reset(handle);
      cuda::check(cublasSetStream(handle, get()), "cublasSetStream");
    }
    return cublas_.get();
  }

  cublasLtHandle_t cublaslt() {
    if (!cublaslt_) {
      cublasLtHandle_t handle = nullptr;
      cuda::check(cublasLtCreate(&handle), "cublasLtCreate");
      cublaslt_.reset(handle);
    }
    return cublaslt_.get();
  }

  Owned<cuda::IndexFault*, cudaFreeHost> fault_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<cudaEvent_t, cudaEventDestroy> handover_;
  Owned<cudnnHandle_t, cudnnDestroy> cudnn_;
  Owned<cublasHandle_t, cublasDestroy> cublas_;
  Owned<cublasLtHandle_t, cublasLtDestroy> cublaslt_;
};

class Device::Event {
 public:
  explicit Event(const Stream& stream) {
    cudaEvent_t event = nullptr;
    check_cuda(cudaEventCreate(&event), "cudaEventCreate");
    event_.reset(event);
    check_cuda(cudaEventRecord(event, stream.get()), "cudaEventRecord");
  }

  double seconds_since(const Event& start) const {
    float milliseconds = 0;
    check_cuda(cudaEventElapsedTime(&milliseconds, start.event_.get(), event_.get()),
               "cudaEventElapsedTime");
    return milliseconds / 1000.0;
  }

 private:
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

class Device::Recording {
 public:
  explicit Recording(const Stream& stream) {
    cudaGraph_t captured = nullptr;
    check_cuda(cudaStreamEndCapture(stream.get(), &captured), "recording a CUDA graph");
    const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);

    cudaGraphExec_t executable = nullptr;
    check_cuda(cudaGraphInstantiate(&executable, captured, 0), "instantiating a CUDA graph");
    executable_.reset(executable);
  }

  void replay(const Stream& stream) const {
    check_cuda(cudaGraphLaunch(executable_.get(), stream.get()), "launching a CUDA graph");
  }

 private:
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

REGISTER_BACKEND(Device, "cuda");

}  // namespace
}  // namespace mini_infer::cuda_backend
