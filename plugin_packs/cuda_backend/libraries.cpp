#include "plugin_packs/cuda_backend/libraries.h"

#include <map>
#include <mutex>

#include "kernels/cuda/products/cublas_matmul.h"
#include "kernels/cuda/products/cudnn_descriptor.h"

namespace mini_infer::cuda_backend {
namespace {

// Destroying a handle of cuBLAS waits for the whole device, which spoils any graph that a neighbour
// is capturing. So none is destroyed: it waits here for the next stream.
template <class Handle>
class Spares {
 public:
  static Spares& all() {
    static auto* spares = new Spares;
    return *spares;
  }

  Handle take(uint64_t context_id) {
    const std::scoped_lock lock(mutex_);
    const auto spare = handles_.extract(context_id);
    return spare ? spare.mapped() : nullptr;
  }

  void give(uint64_t context_id, Handle handle) {
    if (handle != nullptr) {
      const std::scoped_lock lock(mutex_);
      handles_.emplace(context_id, handle);
    }
  }

 private:
  std::mutex mutex_;
  std::multimap<uint64_t, Handle> handles_;
};

}  // namespace

Libraries::~Libraries() {
  if (cudnn_ != nullptr) {
    const cuda::ContextScope scope(stream_context_);
    static_cast<void>(cuda::libcudnn().cudnnDestroy(cudnn_));
  }
  Spares<cublasHandle_t>::all().give(context_id_, cublas_);
  Spares<cublasLtHandle_t>::all().give(context_id_, cublaslt_);
}

// cuDNN makes side streams of its own, which join a capture. They too must be in the green context.
cudnnHandle_t Libraries::cudnn() {
  if (cudnn_ == nullptr) {
    const cuda::ContextScope scope(stream_context_);
    cuda::check(cuda::libcudnn().cudnnCreate(&cudnn_), "cudnnCreate");
    cuda::check(cuda::libcudnn().cudnnSetStream(cudnn_, stream_), "cudnnSetStream");
  }
  return cudnn_;
}

cublasHandle_t Libraries::cublas() {
  if (cublas_ == nullptr) {
    context_id_ = cuda::current_context_id();
    cublas_ = Spares<cublasHandle_t>::all().take(context_id_);
    if (cublas_ == nullptr) {
      cuda::check(cublasCreate(&cublas_), "cublasCreate");
    }
    cuda::check(cublasSetStream(cublas_, stream_), "cublasSetStream");
  }
  return cublas_;
}

cublasLtHandle_t Libraries::cublaslt() {
  if (cublaslt_ == nullptr) {
    context_id_ = cuda::current_context_id();
    cublaslt_ = Spares<cublasLtHandle_t>::all().take(context_id_);
    if (cublaslt_ == nullptr) {
      cuda::check(cublasLtCreate(&cublaslt_), "cublasLtCreate");
    }
  }
  return cublaslt_;
}

}  // namespace mini_infer::cuda_backend
