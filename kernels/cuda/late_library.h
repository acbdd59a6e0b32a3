#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace mini_infer::cuda {

// One of NVIDIA's libraries that only some models need, so that no pack links it. It stays loaded
// until the process ends.
class LateLibrary {
 public:
  // Such as "cufft" and 12.
  LateLibrary(const std::string& name, int major_version);

  // The copy that the process has already, or else one from these folders, or else the system's.
  LateLibrary(const std::string& file, const std::vector<std::filesystem::path>& folders);

  std::filesystem::path path() const;

  template <typename Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  void* handle_;
};

}  // namespace mini_infer::cuda

// A member named as the function that it points to.
#define MINI_INFER_LATE_FUNCTION(library, name) \
  decltype(::name)* const name = (library).function<decltype(::name)>(#name)
