// One of the JSON files beside a language model, or a section of one.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>

namespace mini_infer::generation {

// A key that is missing or null leaves its target as it is. A wrong value is refused by name.
class SettingsFile {
 public:
  // A file that does not exist has no keys.
  explicit SettingsFile(const std::filesystem::path& path);

  SettingsFile section(const std::string& key) const;
  bool is_empty() const { return values_->empty(); }

  void read(const std::string& key, bool& target) const;
  void read(const std::string& key, int64_t& target) const;
  void read(const std::string& key, std::optional<int64_t>& target) const;
  void read(const std::string& key, double& target) const;
  void read(const std::string& key, std::string& target) const;

  // One number stands for a list of one.
  void read(const std::string& key, std::vector<int64_t>& target) const;

 private:
  const nlohmann::json* find(const std::string& key) const;
  void require(bool holds, const std::string& key, const char* expected) const;

  std::shared_ptr<const nlohmann::json> values_;
  std::string place_;  // What stands before a key in a message.
};

}  // namespace mini_infer::generation
