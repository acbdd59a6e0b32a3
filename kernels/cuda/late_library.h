#pragma once

#include <string>

namespace mini_infer::cuda {

// One of the toolkit's libraries that only some models need, so that no pack links it. It stays
// loaded until the process ends.
class LateLibrary {
 public:
  // Such as "cufft" and 12.
  LateLibrary(const std::string& name, int major_version);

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
