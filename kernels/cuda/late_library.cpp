#include "kernels/cuda/late_library.h"

#include <dlfcn.h>
#include <link.h>

#include "kernels/cuda/error.h"

namespace mini_infer::cuda {
namespace {

namespace fs = std::filesystem;

// If CUDA's runtime is from NVIDIA's wheels, so must the others be: PyTorch needs those versions if
// it is imported later. Most share the runtime's folder, and the rest are in nvidia/NAME/lib.
std::vector<fs::path> folders_near_runtime(const std::string& name) {
  Dl_info runtime{};
  dladdr(reinterpret_cast<const void*>(&cudaRuntimeGetVersion), &runtime);

  const fs::path folder = fs::path(runtime.dli_fname).parent_path();
  const fs::path packages = folder.parent_path().parent_path();
  if (packages.filename() == "nvidia") {
    return {folder, packages / name / "lib"};
  }
  return {folder};
}

void* open_library(const std::string& file, const std::vector<fs::path>& folders) {
  if (void* loaded = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
    return loaded;
  }
  for (const fs::path& folder : folders) {
    if (void* handle = dlopen((folder / file).c_str(), RTLD_LAZY)) {
      return handle;
    }
  }
  if (void* handle = dlopen(file.c_str(), RTLD_LAZY)) {
    return handle;
  }
  throw Error(std::string(dlerror()) + ". Install it from NVIDIA, or with pip as mini-infer[cuda]");
}

}  // namespace

LateLibrary::LateLibrary(const std::string& name, int major_version)
    : LateLibrary("lib" + name + ".so." + std::to_string(major_version),
                  folders_near_runtime(name)) {}

LateLibrary::LateLibrary(const std::string& file, const std::vector<fs::path>& folders)
    : handle_(open_library(file, folders)) {}

fs::path LateLibrary::path() const {
  link_map* entry = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, &entry);
  return entry->l_name;
}

void* LateLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) {
    throw Error(dlerror());
  }
  return address;
}

}  // namespace mini_infer::cuda
