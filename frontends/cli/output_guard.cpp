#include "frontends/cli/output_guard.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "frontends/cli/image_files.h"
#include "frontends/cli/inputs.h"
#include "frontends/importers/draft_file.h"
#include "frontends/importers/read_log.h"
#include "host/core/error.h"

namespace mini_infer::cli {

OutputGuard::OutputGuard(const Target& target, const Options& options) {
  protect(options.target);
  protect(target.config.model);
  for (const auto& entry : options.read_log->files()) {
    protect(entry.first);
  }
  for (const PackInfo& pack : target.registry.packs()) {
    protect(pack.path);
  }

  for (const auto& entry : target.config.inputs) {
    for (const std::string& file : find_images(entry.second.path).files) {
      protect(file);
    }
  }
  for (const auto& entry : target.config.outputs) {
    protect(entry.second.labels);
  }
  for (const std::string& folder : options.input_sets) {
    for (const auto& entry : numbered_entries(folder, "input")) {
      protect(entry.second);
    }
  }
}

OutputGuard::~OutputGuard() {
  for (const auto& entry : open_folders_) {
    close(entry.second);
  }
}

std::optional<OutputGuard::Identity> OutputGuard::identity_of(const std::string& path) {
  struct stat facts{};
  if (stat(path.c_str(), &facts) != 0) {
    return std::nullopt;
  }
  return Identity(facts.st_dev, facts.st_ino);
}

void OutputGuard::protect(const std::string& input) {
  if (const auto identity = identity_of(input)) {
    inputs_.emplace(*identity, input);
  }
}

void OutputGuard::allow_replacing(const std::string& input) {
  if (const auto identity = identity_of(input)) {
    inputs_.erase(*identity);
  }
}

void OutputGuard::refuse_if_input(const std::string& path) const {
  const auto identity = identity_of(write_target(path));
  if (identity && inputs_.contains(*identity)) {
    throw WrongCall(fmt::format("{}: writing it would replace {}, which is an input", path,
                                inputs_.at(*identity)));
  }
}

void OutputGuard::claim(const std::string& path) {
  if (path.empty()) {
    return;
  }

  refuse_if_input(path);
  const std::string target = write_target(path);
  if (const auto [earlier, is_new] = claims_.emplace(target, path); !is_new) {
    refuse("{}: two outputs name this file{}, and each needs its own", path,
           earlier->second == path ? "" : " (one as " + earlier->second + ")");
  }

  prepare_to_write(path);
  if (!lock(target)) {
    refuse("{}: another run is writing it", path);
  }
}

// The file may not exist yet, and a lock file would be left behind by a kill. So the lock is on the
// folder, at a position that stands for the file's name. A folder takes only shared locks, so this
// takes one, and then asks whether anyone else has one there too.
bool OutputGuard::lock(const std::string& target) {
  const std::filesystem::path path = target;
  const auto [folder, is_new] = open_folders_.try_emplace(path.parent_path());
  if (is_new) {
    folder->second = open(folder->first.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  }

  const auto position = static_cast<off_t>(std::hash<std::string>()(path.filename()) >> 2);
  struct flock range{.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = position, .l_len = 1};
  const bool has_locks = fcntl(folder->second, F_OFD_SETLK, &range) == 0;

  range.l_type = F_WRLCK;
  return !has_locks || fcntl(folder->second, F_OFD_GETLK, &range) != 0 || range.l_type == F_UNLCK;
}

}  // namespace mini_infer::cli
