// Reading the members of a ZIP file, which is what NumPy's .npz is.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace mini_infer {

class ZipArchive {
 public:
  explicit ZipArchive(const std::string& path);

  const std::vector<std::string>& names() const { return names_; }

  // Starts to read the member at this position of names(), and returns its size.
  size_t open_member(size_t index);

  // The member's next bytes.
  void read(char* target, size_t count);

  // Fails if the member has been read to its end, and its checksum is wrong.
  void close_member();

 private:
  size_t file_size_;
  std::unique_ptr<void, int (*)(void*)> zip_;
  std::vector<std::string> names_;
  std::vector<uint64_t> positions_;
};

}  // namespace mini_infer
