#include "frontends/importers/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "frontends/importers/read_log.h"
#include "host/core/error.h"

namespace mini_infer {
namespace {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  ~Descriptor() {
    if (number_ >= 0) {
      close(number_);
    }
  }

  int number() const { return number_; }

 private:
  int number_;
};

}  // namespace

FileBytes FileBytes::map(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat facts{};
  if (file.number() < 0 || fstat(file.number(), &facts) != 0) {
    refuse("cannot be opened: {}", std::strerror(errno));
  }
  if (!S_ISREG(facts.st_mode)) {
    refuse("is {}, not a file", S_ISDIR(facts.st_mode) ? "a folder" : "a pipe or a device");
  }
  ReadLog::note(path, facts);

  const auto size = static_cast<size_t>(facts.st_size);
  if (size == 0) {
    return hold("");
  }

  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (data == MAP_FAILED) {
    fail(StatusCode::kRuntime, "cannot be mapped: {}", std::strerror(errno));
  }

  FileBytes result;
  result.owner_ = std::shared_ptr<void>(data, [size](void* mapping) { munmap(mapping, size); });
  result.bytes_ = {static_cast<const char*>(data), size};
  result.mapped_ = true;

  if (result.bytes_.starts_with("version https://git-lfs.")) {
    refuse("is a Git LFS pointer, not the file itself: run `git lfs pull` to fetch it");
  }
  return result;
}

FileBytes FileBytes::hold(std::string bytes) {
  const auto held = std::make_shared<const std::string>(std::move(bytes));

  FileBytes result;
  result.owner_ = held;
  result.bytes_ = *held;
  return result;
}

Storage FileBytes::load(std::string_view part, size_t alignment) const {
  if (reinterpret_cast<uintptr_t>(part.data()) % alignment != 0) {
    return copy(part);
  }

  const auto release = [file = *this, part](void*) { file.evict(part); };
  return {std::shared_ptr<void>(const_cast<char*>(part.data()), release), part.size()};
}

Storage FileBytes::copy(std::string_view part) const {
  // Piece by piece, so that the file's pages and the copy are never both wholly in memory.
  constexpr size_t kPiece = size_t{4} << 20;

  Storage storage = Storage::allocate(part.size()).value();
  for (size_t offset = 0; offset < part.size(); offset += kPiece) {
    const std::string_view piece = part.substr(offset, kPiece);
    std::memcpy(static_cast<char*>(storage.data()) + offset, piece.data(), piece.size());
    evict(piece);
  }
  return storage;
}

void FileBytes::evict(std::string_view part) const {
  // A read also maps pages around it, as far as one page table reaches.
  constexpr size_t kReach = size_t{2} << 20;

  if (mapped_) {
    const size_t offset = part.data() - bytes_.data();
    const size_t begin = (offset - std::min(offset, kReach)) / kReach * kReach;
    const size_t end = std::min(offset + part.size() + kReach, bytes_.size());
    madvise(const_cast<char*>(bytes_.data()) + begin, end - begin, MADV_DONTNEED);
  }
}

std::string extension_of(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  for (char& letter : extension) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return extension;
}

}  // namespace mini_infer
