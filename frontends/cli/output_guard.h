// What stands between a command and the files that it is asked to write.
#pragma once

#include <sys/types.h>

#include <map>

#include "frontends/cli/target.h"

namespace mini_infer::cli {

// Keep it until the files are written: its claims end with it.
class OutputGuard {
 public:
  // The inputs are all that the command has read so far, its packs, and all that its config names.
  OutputGuard(const Target& target, const Options& options);
  OutputGuard(const OutputGuard&) = delete;
  OutputGuard& operator=(const OutputGuard&) = delete;
  ~OutputGuard();

  // For an input whose contents the new file will hold in full.
  void allow_replacing(const std::string& input);

  // For files that are too many to claim.
  void refuse_if_input(const std::string& path) const;

  // Fails if the path leads to an input or to an earlier claim, by whatever name or link; if it
  // cannot be written; or if another process has claimed it. An empty path claims nothing.
  void claim(const std::string& path);

 private:
  using Identity = std::pair<dev_t, ino_t>;

  static std::optional<Identity> identity_of(const std::string& path);

  void protect(const std::string& input);
  bool lock(const std::string& target);

  std::map<Identity, std::string> inputs_;
  std::map<std::string, std::string> claims_;  // The path as it was given, by its target.
  std::map<std::string, int> open_folders_;
};

}  // namespace mini_infer::cli
