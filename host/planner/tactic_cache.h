// Timed tactics on disk. A key says all that the timing depended on, so nothing in it goes stale.
#pragma once

#include <optional>
#include <string>

namespace mini_infer {

class TacticCache {
 public:
  // With no folder, it finds and stores nothing.
  explicit TacticCache(std::string folder) : folder_(std::move(folder)) {}

  std::optional<std::string> find(const std::string& key) const;

  // Only warns if it cannot, since the plan is as good without.
  void store(const std::string& key, const std::string& tactic) const;

 private:
  std::string path_of(const std::string& key) const;

  std::string folder_;
};

}  // namespace mini_infer
