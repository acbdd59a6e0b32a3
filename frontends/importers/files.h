// Reading whole files. Shared with the command line, but no part of the public API.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "mini_infer/core/storage.h"

namespace mini_infer {

// A file that is mapped, or bytes that stand in for one. A mapping holds no file descriptor, so a
// model may have thousands of data files.
class MINI_INFER_API FileBytes {
 public:
  // Refuses what is no regular file, and a Git LFS pointer. The caller's context names the path.
  static FileBytes map(const std::string& path);
  static FileBytes hold(std::string bytes);

  std::string_view bytes() const { return bytes_; }

  // A part of bytes() that leaves memory again with the last handle. It is copied only if it is
  // not aligned; otherwise it is read-only.
  Storage load(std::string_view part, size_t alignment) const;

  // Writable, and independent of the file.
  Storage copy(std::string_view part) const;

  // Takes the pages out of the process's memory. They come back when they are read.
  void evict(std::string_view part) const;

 private:
  FileBytes() = default;

  std::shared_ptr<const void> owner_;
  std::string_view bytes_;
  bool mapped_ = false;
};

// With its dot, in lower case.
MINI_INFER_API std::string extension_of(const std::string& path);

}  // namespace mini_infer
