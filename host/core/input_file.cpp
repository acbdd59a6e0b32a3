#include "host/core/input_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "host/core/error.h"

namespace mini_infer {
namespace {

[[noreturn]] void refuse_as_changed() {
  refuse("was changed while it was being read: load it again once it is complete");
}

bool is_same_time(const timespec& a, const timespec& b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool is_same_file(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool looks_unwritten(const struct stat& before, const struct stat& now) {
  return is_same_file(before, now) && before.st_size == now.st_size &&
         is_same_time(before.st_mtim, now.st_mtim);
}

// `cp -p` can put back a file's time of writing, but not its time of change. That one also moves
// when the file is renamed, linked, deleted or given other rights, which leave its bytes alone.
bool has_only_moved(const std::string& path, const struct stat& before, const struct stat& now) {
  struct stat at_path{};
  return before.st_nlink != now.st_nlink || before.st_mode != now.st_mode ||
         before.st_uid != now.st_uid || before.st_gid != now.st_gid ||
         stat(path.c_str(), &at_path) != 0 || !is_same_file(at_path, now);
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) {
    close(number_);
  }
}

InputFile InputFile::open(const std::string& path) {
  InputFile file;
  file.path_ = path.empty() ? path : std::filesystem::absolute(path).string();
  file.descriptor_ = file.open_descriptor();
  if (fstat(file.descriptor_->number(), &file.facts_) != 0) {
    refuse("cannot be opened: {}", std::strerror(errno));
  }
  if (!S_ISREG(file.facts_.st_mode)) {
    refuse("is {}, not a file", S_ISDIR(file.facts_.st_mode) ? "a folder" : "a pipe or a device");
  }

  constexpr std::string_view kLfsPointer = "version https://git-lfs.";
  if (file.head(kLfsPointer.size()) == kLfsPointer) {
    refuse("is a Git LFS pointer, not the file itself: run `git lfs pull` to fetch it");
  }
  return file;
}

InputFile InputFile::hold(std::string bytes) {
  InputFile file;
  file.facts_.st_size = std::ssize(bytes);
  file.held_ = std::make_shared<const std::string>(std::move(bytes));
  return file;
}

InputFile InputFile::without_descriptor() const {
  InputFile file = *this;
  file.descriptor_.reset();
  return file;
}

std::shared_ptr<const Descriptor> InputFile::open_descriptor() const {
  if (descriptor_) {
    return descriptor_;
  }

  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int number = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (number < 0) {
    refuse("cannot be opened: {}", std::strerror(errno));
  }
  return std::make_shared<const Descriptor>(number);
}

void InputFile::read(uint64_t offset, size_t bytes, void* destination) const {
  if (offset > size() || bytes > size() - offset) {
    refuse("is cut short: copy it again");
  }
  if (held_) {
    held_->copy(static_cast<char*>(destination), bytes, offset);
    return;
  }

  const std::shared_ptr<const Descriptor> descriptor = open_descriptor();
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = pread(descriptor->number(), static_cast<char*>(destination) + done,
                                bytes - done, static_cast<off_t>(offset + done));
    if (count == 0) {
      refuse_as_changed();
    }
    if (count < 0 && errno != EINTR) {
      fail(StatusCode::kRuntime, "cannot be read: {}", std::strerror(errno));
    }
    done += std::max<ssize_t>(count, 0);
  }

  // A write moves the file's times before its bytes, so looking afterwards misses none.
  require_unchanged(*descriptor);
}

std::string InputFile::read(uint64_t offset, size_t bytes) const {
  std::string text(std::min<uint64_t>(bytes, size()), '\0');
  read(offset, bytes, text.data());
  return text;
}

std::string InputFile::head(size_t bytes) const {
  return read(0, std::min<uint64_t>(bytes, size()));
}

void InputFile::require_unchanged() const {
  if (!held_) {
    require_unchanged(*open_descriptor());
  }
}

void InputFile::require_unchanged(const Descriptor& descriptor) const {
  struct stat now{};
  if (fstat(descriptor.number(), &now) != 0 || !looks_unwritten(facts_, now)) {
    refuse_as_changed();
  }
  if (!is_same_time(facts_.st_ctim, now.st_ctim) && !has_only_moved(path_, facts_, now)) {
    refuse_as_changed();
  }
}

bool InputFile::is_same_version(const InputFile& other) const {
  return held_ == other.held_ && looks_unwritten(facts_, other.facts_) &&
         is_same_time(facts_.st_ctim, other.facts_.st_ctim);
}

}  // namespace mini_infer
