// Reading files. Shared with the command line, but no part of the public API.
#pragma once

#include <functional>
#include <string>

#include "host/core/input_file.h"
#include "mini_infer/core/storage.h"

namespace mini_infer {

// InputFile::open, and an entry in the thread's ReadLog. The caller's context names the path.
InputFile open_file(const std::string& path);

// The same, and all of its bytes.
MINI_INFER_API std::string read_file(const std::string& path);

// Calls `read` only while nobody holds its last result, so that all who load a weight share it.
// Any thread may call the function that this returns.
std::function<Storage()> shared_while_held(std::function<Storage()> read);

// With its dot, in lower case.
MINI_INFER_API std::string extension_of(const std::string& path);

}  // namespace mini_infer
