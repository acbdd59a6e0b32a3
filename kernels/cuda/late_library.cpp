#include "kernels/cuda/late_library.h"

#include <dlfcn.h>

#include <filesystem>

#include "kernels/cuda/error.h"

namespace mini_infer::cuda {
namespace {

// In Python that is a wheel's folder, whose versions PyTorch needs if it is imported later.
std::filesystem::path folder_of_runtime() {
  Dl_info runtime{};
  dladdr(reinterpret_cast<const void*>(&cudaRuntimeGetVersion), &runtime);
  return std::filesystem::path(runtime.dli_fname).parent_path();
}

void* open_library(const std::string& file) {
  if (void* loaded = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
    return loaded;
  }
  for (const std::filesystem::path& path : {folder_of_runtime() / file, {file}}) {
    if (void* handle = dlopen(path.c_str(), RTLD_LAZY)) {
      return handle;
    }
  }
  throw Error("this model needs " + file + ", which is part of the CUDA Toolkit: " + dlerror());
}

}  // namespace

LateLibrary::LateLibrary(const std::string& name, int major_version)
    : handle_(open_library("lib" + name + ".so." + std::to_string(major_version))) {}

void* LateLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) {
    throw Error(dlerror());
  }
  return address;
}

}  // namespace mini_infer::cuda
