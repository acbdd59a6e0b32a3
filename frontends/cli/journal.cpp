#include "frontends/cli/journal.h"

#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "frontends/cli/reports.h"
#include "host/core/error.h"

namespace mini_infer::cli {

Journal::Journal(std::string path, size_t fingerprint)
    : path_(std::move(path)),
      draft_path_(fmt::format("{}.{:016x}.part", path_, fingerprint)),
      draft_(std::fopen(draft_path_.c_str(), "ae"), std::fclose) {
  if (!draft_) {
    fail_to_write();
  }
  if (flock(fileno(draft_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    refuse("{}: another run is writing it", path_);
  }
}

Journal::~Journal() {
  std::error_code may_be_finished;
  if (std::filesystem::file_size(draft_path_, may_be_finished) == 0) {
    std::remove(draft_path_.c_str());
  }
}

void Journal::fail_to_write() const {
  fail(StatusCode::kRuntime, "{}: cannot be written: {}", path_, std::strerror(errno));
}

size_t Journal::count_done(const std::vector<std::string>& images) const {
  const auto written = std::filesystem::last_write_time(draft_path_);
  std::ifstream draft(draft_path_);

  size_t count = 0;
  std::error_code may_be_unreadable;
  for (std::string line; count < images.size() && std::getline(draft, line); ++count) {
    const bool is_whole = !draft.eof();
    if (!is_whole || !line.starts_with(json_line_start(images[count])) ||
        std::filesystem::last_write_time(images[count], may_be_unreadable) > written) {
      break;
    }
  }
  return count;
}

void Journal::keep_first(size_t lines) {
  std::ifstream draft(draft_path_);
  size_t bytes = 0;
  for (std::string line; lines > 0 && std::getline(draft, line); --lines) {
    bytes += line.size() + 1;
  }
  std::filesystem::resize_file(draft_path_, bytes);
}

void Journal::append(const std::string& lines) {
  if (std::fwrite(lines.data(), 1, lines.size(), draft_.get()) != lines.size() ||
      std::fflush(draft_.get()) != 0) {
    fail_to_write();
  }
}

void Journal::finish() {
  if (fsync(fileno(draft_.get())) != 0 || std::rename(draft_path_.c_str(), path_.c_str()) != 0) {
    fail_to_write();
  }
}

}  // namespace mini_infer::cli
