#include "kernels/cuda/context.h"

namespace mini_infer::cuda {
namespace {

// How many contexts the thread has entered, and its mode from before the first.
thread_local int entered_contexts = 0;
thread_local cudaStreamCaptureMode outer_capture_mode = cudaStreamCaptureModeGlobal;

// Looked up on the way in, since leaving must not fail.
thread_local decltype(cuCtxPopCurrent)* pop_context = nullptr;

bool try_to_enter(CUcontext context) noexcept {
  try {
    enter_context(context);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

CUcontext primary_context(int device) {
  static const auto retain =
      driver_function<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain");

  // Never released, just as the runtime never releases it: opening it again takes a while.
  CUcontext context = nullptr;
  check(retain(&context, device), "opening the GPU");
  return context;
}

CUcontext current_context() {
  static const auto get_current = driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  CUcontext context = nullptr;
  check(get_current(&context), "cuCtxGetCurrent");
  return context;
}

uint64_t current_context_id() {
  static const auto get_id = driver_function<decltype(cuCtxGetId)>("cuCtxGetId");
  unsigned long long id = 0;
  return get_id(nullptr, &id) == CUDA_SUCCESS ? id : 0;
}

void enter_context(CUcontext context) {
  static const auto push = driver_function<decltype(cuCtxPushCurrent)>("cuCtxPushCurrent");
  static const auto pop = driver_function<decltype(cuCtxPopCurrent)>("cuCtxPopCurrent");
  pop_context = pop;
  check(push(context), "switching to the GPU");

  if (entered_contexts++ == 0) {
    outer_capture_mode = cudaStreamCaptureModeRelaxed;
    static_cast<void>(cudaThreadExchangeStreamCaptureMode(&outer_capture_mode));
  }
}

void leave_context() noexcept {
  if (--entered_contexts == 0) {
    static_cast<void>(cudaThreadExchangeStreamCaptureMode(&outer_capture_mode));
  }

  CUcontext left = nullptr;
  static_cast<void>(pop_context(&left));
}

ContextScope::ContextScope(CUcontext context) noexcept : has_entered_(try_to_enter(context)) {}

ContextScope::~ContextScope() {
  if (has_entered_) {
    leave_context();
  }
}

}  // namespace mini_infer::cuda
