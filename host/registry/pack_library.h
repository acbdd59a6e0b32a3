// A pack's code in this process. It runs from a private copy, so overwriting the file harms no
// session that uses it, and the next session gets the new code.
#pragma once

#include "host/core/input_file.h"
#include "host/registry/manifest.h"
#include "mini_infer/abi/pack.h"

namespace mini_infer {

class PackLibrary {
 public:
  // Shares the library with whoever has loaded it, unless the file has changed since.
  static std::shared_ptr<PackLibrary> open(const std::string& path);

  PackLibrary(const PackLibrary&) = delete;
  PackLibrary& operator=(const PackLibrary&) = delete;

  const Manifest& manifest() const { return manifest_; }

  // Differs between two builds of the pack.
  const std::string& build() const { return build_; }

  // Runs the entry point.
  void initialize(const mi_host& host, mi_registrar& registrar) const;

 private:
  explicit PackLibrary(const ElfFile& library);

  static void release(PackLibrary* library);

  bool load_copy(const ElfFile& library);
  void load(const std::string& name);

  InputFile version_;
  Manifest manifest_;
  std::string build_;
  int load_flags_;
  std::unique_ptr<Descriptor> folder_;
  std::unique_ptr<Descriptor> origin_;  // The folder that the loader takes the library to be in.
  std::string loaded_name_;
  void* handle_ = nullptr;
};

}  // namespace mini_infer
