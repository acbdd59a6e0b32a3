// One file for each key, holding the tactic, a line break and the whole key. A file that is cut
// short, or whose name collides with another key's, does not match and is written again.
#include "host/planner/tactic_cache.h"

#include <filesystem>
#include <fstream>

#include "host/core/error.h"

namespace mini_infer {

std::string TacticCache::path_of(const std::string& key) const {
  return fmt::format("{}/{:016x}.tactic", folder_, std::hash<std::string>()(key));
}

std::optional<std::string> TacticCache::find(const std::string& key) const {
  if (folder_.empty()) {
    return std::nullopt;
  }

  std::ifstream file(path_of(key), std::ios::binary);
  std::string tactic;
  std::string stored_key;
  std::getline(file, tactic);
  std::getline(file, stored_key, '\0');
  return stored_key == key ? std::optional(tactic) : std::nullopt;
}

void TacticCache::store(const std::string& key, const std::string& tactic) const {
  if (folder_.empty()) {
    return;
  }

  std::error_code shows_when_writing;
  std::filesystem::create_directories(folder_, shows_when_writing);

  std::ofstream file(path_of(key), std::ios::binary);
  if (!(file << tactic << '\n' << key << std::flush)) {
    log(LogLevel::kWarning, fmt::format("cannot write to the cache_dir {}", folder_));
  }
}

}  // namespace mini_infer
