// One value of a config, which knows where it was written and so can say what is wrong with it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

namespace YAML {
class Node;
}

namespace mini_infer {

class Setting {
 public:
  struct Key {
    std::string name;
    std::function<void(const Setting&)> read;
  };

  static Setting from_file(const std::string& path);

  // The value, in YAML, nested under these keys.
  static Setting from_text(const std::vector<std::string>& keys, const std::string& value);

  [[noreturn]] void reject(const std::string& problem) const;

  // The last key on the way to this value.
  const std::string& name() const { return name_; }

  bool is_map() const;
  bool is_text() const;
  bool is_empty() const;

  std::string text() const;
  std::string path() const;
  bool flag() const;
  int integer(int lowest, int highest = INT32_MAX) const;
  uint64_t natural() const;
  float real() const;
  size_t bytes() const;

  // The enumerator at the position of the word that was written, in either case.
  template <class Enum>
  Enum choice(const std::vector<std::string>& words) const {
    return static_cast<Enum>(index_in(words));
  }

  // A single value counts as a list of one.
  std::vector<Setting> items() const;

  // A map whose keys are the user's. What `<<` merges in comes first, unless the map has that key.
  std::vector<Setting> entries() const;

  // A map with only these keys. A key without a value keeps its default.
  void read_keys(const std::vector<Key>& keys) const;

 private:
  Setting() = default;

  Setting child(const YAML::Node& node, int line) const;
  std::vector<Setting> merged_entries(size_t& budget, int depth) const;
  bool holds_an_anchor() const;
  size_t index_in(const std::vector<std::string>& words) const;

  std::shared_ptr<const YAML::Node> node_;
  std::shared_ptr<const std::set<int>> anchors_;  // Their positions in the file.
  std::string file_;                              // Empty for a value from elsewhere.
  int line_ = 0;
  std::string keys_;  // Joined by dots.
  std::string name_;
};

}  // namespace mini_infer
