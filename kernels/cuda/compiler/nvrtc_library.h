#pragma once

#include <cuda_runtime_api.h>
#include <nvrtc.h>

#include <string>

#include "kernels/cuda/late_library.h"

namespace mini_infer::cuda {

class NvrtcLibrary {
 public:
  // NVRTC opens its builtins by their name alone, which finds a wheel's only if they are loaded.
  NvrtcLibrary()
      : library_("nvrtc", CUDART_VERSION / 1000),
        builtins_("libnvrtc-builtins.so." + version(), {library_.path().parent_path()}) {}

  const LateLibrary& get() const { return library_; }

  // Such as "13.0".
  std::string version() const {
    int major = 0;
    int minor = 0;
    library_.function<decltype(nvrtcVersion)>("nvrtcVersion")(&major, &minor);
    return std::to_string(major) + "." + std::to_string(minor);
  }

 private:
  LateLibrary library_;
  LateLibrary builtins_;
};

}  // namespace mini_infer::cuda
