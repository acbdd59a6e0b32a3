#include "frontends/importers/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <utility>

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

void prepare_to_write(const std::string& path) {
  const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();

  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error || access(folder.c_str(), W_OK) != 0) {
    refuse("{}: cannot be written: {}", path, error ? error.message() : std::strerror(errno));
  }

  const auto existing = std::filesystem::status(path, error);
  if (std::filesystem::exists(existing) && !std::filesystem::is_regular_file(existing)) {
    refuse("{}: cannot be written: it exists, and is not a file", path);
  }
}

DraftFile::DraftFile(std::string path)
    : path_(std::move(path)), draft_(fmt::format("{}.{}.part", path_, gettid())) {
  prepare_to_write(path_);
  file_ = std::fopen(draft_.c_str(), "wbe");
  require(file_ != nullptr);
}

DraftFile::~DraftFile() {
  if (file_ != nullptr) {
    std::fclose(file_);
  }
  std::remove(draft_.c_str());
}

void DraftFile::require(bool succeeded) const {
  if (!succeeded) {
    fail(StatusCode::kRuntime, "{}: cannot be written: {}", path_, std::strerror(errno));
  }
}

void DraftFile::append(std::string_view bytes) {
  require(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size());
}

void DraftFile::commit() {
  // Some file systems report a full disk only now, and a power cut must not keep the name alone.
  require(std::fflush(file_) == 0 && fsync(fileno(file_)) == 0);
  require(std::fclose(std::exchange(file_, nullptr)) == 0 &&
          std::rename(draft_.c_str(), path_.c_str()) == 0);
}

void write_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  DraftFile file(path);
  for (const std::string_view part : parts) {
    file.append(part);
  }
  file.commit();
}

}  // namespace mini_infer
