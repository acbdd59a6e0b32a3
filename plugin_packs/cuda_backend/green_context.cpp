#include "plugin_packs/cuda_backend/green_context.h"

namespace mini_infer::cuda_backend {
namespace {

constexpr unsigned kSinceVersion = 12050;

template <typename Function, typename... Arguments>
void call(const char* name, Arguments... arguments) {
  cuda::check(cuda::driver_function<Function>(name, kSinceVersion)(arguments...), name);
}

}  // namespace

GreenContext::GreenContext(int device)
    : destroy_(
          cuda::driver_function<decltype(cuGreenCtxDestroy)>("cuGreenCtxDestroy", kSinceVersion)) {
  CUdevResource multiprocessors{};
  call<decltype(cuDeviceGetDevResource)>("cuDeviceGetDevResource", device, &multiprocessors,
                                         CU_DEV_RESOURCE_TYPE_SM);
  CUdevResourceDesc resources = nullptr;
  call<decltype(cuDevResourceGenerateDesc)>("cuDevResourceGenerateDesc", &resources,
                                            &multiprocessors, 1U);
  call<decltype(cuGreenCtxCreate)>("cuGreenCtxCreate", &green_, resources, device,
                                   CU_GREEN_CTX_DEFAULT_STREAM);
  call<decltype(cuCtxFromGreenCtx)>("cuCtxFromGreenCtx", &context_, green_);
}

GreenContext::~GreenContext() {
  static_cast<void>(destroy_(green_));
}

cudaStream_t GreenContext::create_stream() const {
  cudaStream_t stream = nullptr;
  call<decltype(cuGreenCtxStreamCreate)>("cuGreenCtxStreamCreate", &stream, green_,
                                         CU_STREAM_NON_BLOCKING, 0);
  return stream;
}

}  // namespace mini_infer::cuda_backend
