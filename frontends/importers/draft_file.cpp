#include "frontends/importers/draft_file.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>

#include "host/core/error.h"

namespace mini_infer {
namespace {

namespace fs = std::filesystem;

// A long name gives way to the suffix.
std::string draft_beside(const fs::path& target, const std::string& suffix) {
  const std::string name = target.filename();
  return target.parent_path() / (name.substr(0, NAME_MAX - suffix.size()) + suffix);
}

void copy_access_list(const std::string& source, int descriptor) {
  constexpr const char* kName = "system.posix_acl_access";

  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(source.c_str(), kName, list.data(), list.size());
  if (size > 0) {
    fsetxattr(descriptor, kName, list.data(), size, 0);
  } else {
    fremovexattr(descriptor, kName);
  }
}

}  // namespace

std::string write_target(const std::string& path) {
  std::error_code error;
  fs::path target = fs::weakly_canonical(fs::absolute(path), error);

  // What is left is a link to nothing, or one that was behind a `..` of a folder yet to be made.
  constexpr int kMostLinks = 40;
  std::error_code may_be_absent;
  for (int links = 0; !error && fs::is_symlink(target, may_be_absent); ++links) {
    if (links == kMostLinks) {
      refuse("{}: cannot be written: {}", path, std::strerror(ELOOP));
    }
    target = fs::weakly_canonical(target.parent_path() / fs::read_symlink(target), error);
  }

  if (error) {
    refuse("{}: cannot be written: {}", path, error.message());
  }
  return target;
}

void prepare_to_write(const std::string& path) {
  const fs::path target = write_target(path);

  std::error_code error;
  const fs::file_status existing = fs::status(target, error);
  if (!target.has_filename() || (fs::exists(existing) && !fs::is_regular_file(existing))) {
    refuse("{}: cannot be written: it is not a file", path);
  }

  fs::create_directories(target.parent_path(), error);
  if (error || access(target.parent_path().c_str(), W_OK) != 0) {
    refuse("{}: cannot be written: {}", path, error ? error.message() : std::strerror(errno));
  }
}

DraftFile::DraftFile(const std::string& path)
    : path_(path),
      target_(write_target(path)),
      draft_(draft_beside(target_, fmt::format(".{:08x}.part", std::random_device()()))),
      lasting_(false) {
  open_draft(O_EXCL);
}

DraftFile::DraftFile(const std::string& path, const std::string& suffix)
    : path_(path),
      target_(write_target(path)),
      draft_(draft_beside(target_, suffix)),
      lasting_(true) {
  open_draft(O_NOFOLLOW);
  if (flock(fileno(file_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    refuse("{}: another run is writing it", path_);
  }
}

DraftFile::~DraftFile() {
  std::error_code may_be_gone;
  if (file_ && (!lasting_ || fs::file_size(draft_, may_be_gone) == 0)) {
    std::remove(draft_.c_str());
  }
}

void DraftFile::open_draft(int flags) {
  prepare_to_write(path_);

  // The draft of a private file is private from the start.
  const mode_t mode = fs::exists(target_) ? 0600 : 0666;
  int descriptor = open(draft_.c_str(), flags | O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, mode);
  require(descriptor >= 0);

  // In a process that has closed standard error, the draft would otherwise get the warnings.
  if (const int first = descriptor; first <= STDERR_FILENO) {
    descriptor = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(first);
  }

  file_.reset(fdopen(descriptor, "a"));
  require(file_ != nullptr);
}

void DraftFile::take_permissions() const {
  struct stat earlier{};
  if (stat(target_.c_str(), &earlier) != 0) {
    return;
  }

  // Only root may give a file away. What the earlier group was allowed must not go to another.
  const int descriptor = fileno(file_.get());
  const bool has_group = fchown(descriptor, earlier.st_uid, earlier.st_gid) == 0 ||
                         fchown(descriptor, -1, earlier.st_gid) == 0;
  copy_access_list(target_, descriptor);
  fchmod(descriptor, earlier.st_mode & (has_group ? 0777 : 0707));
}

void DraftFile::require(bool succeeded) const {
  if (!succeeded) {
    fail(StatusCode::kRuntime, "{}: cannot be written: {}", path_, std::strerror(errno));
  }
}

void DraftFile::append(std::string_view bytes) {
  require(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
}

void DraftFile::flush() {
  require(std::fflush(file_.get()) == 0);
}

void DraftFile::truncate(size_t bytes) {
  flush();
  require(ftruncate(fileno(file_.get()), static_cast<off_t>(bytes)) == 0);
}

void DraftFile::commit() {
  flush();
  take_permissions();

  // Some file systems report a full disk only now, and a power cut must not keep the name alone.
  require(fsync(fileno(file_.get())) == 0 && std::rename(draft_.c_str(), target_.c_str()) == 0);
  file_.reset();
}

void write_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  DraftFile file(path);
  for (const std::string_view part : parts) {
    file.append(part);
  }
  file.commit();
}

}  // namespace mini_infer
