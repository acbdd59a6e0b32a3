// Reading a file that its owner may overwrite at any moment. It is never mapped: a mapping would
// follow the new contents, and raise SIGBUS past the end of a file that has become shorter.
#pragma once

#include <sys/stat.h>

#include <memory>
#include <string>

namespace mini_infer {

// Closes its file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int number() const { return number_; }

 private:
  int number_;
};

// A file as it was when it was opened: a read gives those bytes, or fails. A handle, which any
// thread may use. Its messages have no subject, so the caller's context names the file.
class InputFile {
 public:
  // Refuses what is no regular file, and a Git LFS pointer.
  static InputFile open(const std::string& path);

  // Bytes that stand in for a file.
  static InputFile hold(std::string bytes);

  // The same file, opened anew for each read, for when there are more files than descriptors.
  InputFile without_descriptor() const;

  const std::string& path() const { return path_; }
  const struct stat& facts() const { return facts_; }
  uint64_t size() const { return facts_.st_size; }

  // The range must lie within size().
  void read(uint64_t offset, size_t bytes, void* destination) const;
  std::string read(uint64_t offset, size_t bytes) const;

  // As much of the first bytes as there is.
  std::string head(size_t bytes) const;

  void require_unchanged() const;

  // Whether both are one file, with no change between the two openings.
  bool is_same_version(const InputFile& other) const;

 private:
  InputFile() = default;

  std::shared_ptr<const Descriptor> open_descriptor() const;
  void require_unchanged(const Descriptor& descriptor) const;

  std::string path_;
  struct stat facts_{};
  std::shared_ptr<const Descriptor> descriptor_;
  std::shared_ptr<const std::string> held_;
};

}  // namespace mini_infer
