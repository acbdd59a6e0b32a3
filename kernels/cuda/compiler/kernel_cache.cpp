// A file holds a line with the checksum of the rest, then the whole key, a zero byte and the code.
// It gets its name only when it is complete, and the checksum covers a machine that stopped then.
#include "kernels/cuda/compiler/kernel_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <vector>

namespace mini_infer::cuda {
namespace {

namespace fs = std::filesystem;

constexpr const char* kExtension = ".kernel";

std::string digest_of(const std::string& bytes) {
  return std::to_string(std::hash<std::string>()(bytes));
}

}  // namespace

fs::path KernelCache::usual_folder() {
  if (const char* chosen = secure_getenv("MINI_INFER_KERNEL_CACHE")) {
    return chosen;
  }
  if (const char* caches = secure_getenv("XDG_CACHE_HOME"); caches != nullptr && *caches == '/') {
    return fs::path(caches) / "mini-infer/kernels";
  }
  const char* home = secure_getenv("HOME");
  return home != nullptr && *home == '/' ? fs::path(home) / ".cache/mini-infer/kernels" : "";
}

KernelCache::KernelCache(const fs::path& folder) {
  std::error_code shows_when_opening;
  fs::create_directories((folder / "").parent_path().parent_path(), shows_when_opening);
  mkdir(folder.c_str(), S_IRWXU);

  descriptor_ = open(folder.c_str(), O_DIRECTORY | O_CLOEXEC);
  struct stat status{};
  if (fstat(descriptor_, &status) == 0 && status.st_uid == geteuid() &&
      (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) {
    folder_ = "/proc/self/fd/" + std::to_string(descriptor_);
  }
}

KernelCache::~KernelCache() {
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
}

fs::path KernelCache::file_of(const std::string& key) const {
  return folder_ / (digest_of(key) + kExtension);
}

std::optional<std::string> KernelCache::find(const std::string& key) const {
  if (!is_usable()) {
    return std::nullopt;
  }
  std::ifstream file(file_of(key), std::ios::binary);
  std::string checksum;
  std::ostringstream rest;
  std::getline(file, checksum);
  rest << file.rdbuf();

  const std::string contents = std::move(rest).str();
  if (checksum != digest_of(contents) || !contents.starts_with(key + '\0')) {
    return std::nullopt;
  }
  return contents.substr(key.size() + 1);
}

void KernelCache::store(const std::string& key, const std::string& code) const {
  std::string draft = folder_ / (std::string("XXXXXX") + kExtension);
  const int descriptor =
      is_usable() ? mkostemps(draft.data(), std::string_view(kExtension).size(), O_CLOEXEC) : -1;
  if (descriptor < 0) {
    return;
  }
  close(descriptor);

  const std::string contents = key + '\0' + code;
  std::ofstream file(draft, std::ios::binary);
  file << digest_of(contents) << '\n' << contents << std::flush;
  if (!file || rename(draft.c_str(), file_of(key).c_str()) != 0) {
    unlink(draft.c_str());
  }
  remove_oldest_files();
}

void KernelCache::remove_oldest_files() const {
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  for (fs::directory_iterator entry(folder_, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().extension() == kExtension) {
      files.emplace_back(fs::file_time_type(), entry->path());
    }
  }
  if (files.size() <= kMostFiles) {
    return;
  }

  for (auto& [time, path] : files) {
    time = fs::last_write_time(path, error);
  }
  std::ranges::sort(files);
  files.resize(files.size() / 2);
  for (const auto& [time, path] : files) {
    fs::remove(path, error);
  }
}

}  // namespace mini_infer::cuda
