// The few functions of NVIDIA's driver that launch a compiled kernel. They are looked up at run
// time, so a pack that uses them builds without the CUDA Toolkit. sdk.h leaves this header out.
#pragma once

#include <dlfcn.h>

#include <map>
#include <mutex>

#include "mini_infer/sdk/error.h"

namespace mini_infer::sdk::driver {

// One of the driver's functions. The arguments must have the very types that cuda.h declares.
template <class... Arguments>
int try_call(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  constexpr int kNotFound = 500;
  return function != nullptr ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...)
                             : kNotFound;
}

template <class... Arguments>
void call(const char* name, Arguments... arguments) {
  if (const int status = try_call(name, arguments...); status != 0) {
    const char* text = nullptr;
    try_call("cuGetErrorString", status, &text);
    fail(MI_BACKEND_ERROR, name,
         " failed: ", text != nullptr ? text : "it needs NVIDIA's driver for CUDA 12 or later");
  }
}

// In a plugin's callbacks, the current one is the plan's.
class Gpu {
 public:
  Gpu() { call("cuCtxGetDevice", &ordinal_); }

  int ordinal() const { return ordinal_; }

  // As in sm_90.
  int architecture() const { return 10 * attribute(kMajor) + attribute(kMinor); }

  int most_shared_bytes() const { return attribute(kSharedBytesOnRequest); }

 private:
  enum Attribute { kMajor = 75, kMinor = 76, kSharedBytesOnRequest = 97 };

  int attribute(Attribute which) const {
    int value = 0;
    call("cuDeviceGetAttribute", &value, static_cast<int>(which), ordinal_);
    return value;
  }

  int ordinal_ = 0;
};

// Each cubin is loaded on first use, and stays until the pack goes.
class LoadedKernels {
 public:
  LoadedKernels() = default;
  LoadedKernels(const LoadedKernels&) = delete;
  LoadedKernels& operator=(const LoadedKernels&) = delete;

  ~LoadedKernels() {
    for (const auto& [key, loaded] : loaded_) {
      try_call("cuLibraryUnload", loaded.library);
    }
  }

  void* get(const void* cubin, const char* name, int shared_bytes, const Gpu& gpu) {
    const std::lock_guard lock(mutex_);
    Loaded& loaded = loaded_[{cubin, gpu.ordinal()}];
    if (loaded.library == nullptr) {
      call("cuLibraryLoadData", &loaded.library, cubin, nullptr, nullptr, 0U, nullptr, nullptr, 0U);
    }
    if (loaded.kernel == nullptr) {
      constexpr int kMostDynamicSharedBytes = 8;
      void* kernel = nullptr;
      call("cuLibraryGetKernel", &kernel, loaded.library, name);
      call("cuKernelSetAttribute", kMostDynamicSharedBytes, shared_bytes, kernel, gpu.ordinal());
      loaded.kernel = kernel;
    }
    return loaded.kernel;
  }

 private:
  struct Loaded {
    void* library = nullptr;
    void* kernel = nullptr;
  };

  std::mutex mutex_;
  std::map<std::pair<const void*, int>, Loaded> loaded_;
};

}  // namespace mini_infer::sdk::driver
