// A copy of a shared library in a file that lives in memory, and that nobody else can overwrite.
#pragma once

#include "host/registry/elf_file.h"

namespace mini_infer {

// In the copy's paths to other libraries, $ORIGIN means the folder `origin`.
// Returns null where the system lends no such file.
std::unique_ptr<Descriptor> copy_library(const ElfFile& library, const std::string& origin);

}  // namespace mini_infer
