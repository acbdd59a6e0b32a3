// What a pack says of itself, read from its file without loading it.
#pragma once

#include <string>
#include <vector>

#include "host/registry/elf_file.h"

namespace mini_infer {

struct Manifest {
  std::string version;
  std::string device;
  std::vector<std::string> needs;
  int rank = 0;
  std::string build_id;   // The linker's, in hex; empty if it wrote none.
  std::string sanitizer;  // AddressSanitizer's library, if it links one, as LD_PRELOAD takes it.
};

// Fails, with the reason, for a file that is no pack or one of another major ABI version.
Manifest read_manifest(const ElfFile& file);

// The same, with messages that start with "it". A pack in Python is loaded for every device.
Manifest read_manifest(const std::string& path);

// Whether this process started with AddressSanitizer, which cannot be loaded later.
bool has_address_sanitizer();

}  // namespace mini_infer
