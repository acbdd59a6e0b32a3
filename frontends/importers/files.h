// Reading files. Shared with the command line, but no part of the public API.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "host/core/input_file.h"
#include "mini_infer/core/storage.h"

namespace mini_infer {

// InputFile::open, and an entry in the thread's ReadLog. The caller's context names the path.
InputFile open_file(const std::string& path);

class MINI_INFER_API FileBytes {
 public:
  static FileBytes map(const std::string& path);

  std::string_view bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// Calls `read` only while nobody holds its last result, so that all who load a weight share it.
// Any thread may call the function that this returns.
std::function<Storage()> shared_while_held(std::function<Storage()> read);

// With its dot, in lower case.
MINI_INFER_API std::string extension_of(const std::string& path);

}  // namespace mini_infer
