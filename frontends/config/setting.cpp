#include "frontends/config/setting.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <sstream>

#include "frontends/config/nearest.h"
#include "frontends/importers/files.h"
#include "host/core/error.h"
#include "host/core/limits.h"

namespace mini_infer {
namespace {

namespace fs = std::filesystem;

constexpr std::pair<std::string_view, double> kByteUnits[] = {
    {"", 1},      {"b", 1},        {"kb", 1e3},     {"mb", 1e6},     {"gb", 1e9},
    {"tb", 1e12}, {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40},
};

// Returns what follows the number, or nothing if the text does not start with one.
template <class Number>
std::optional<std::string_view> parse_number(std::string_view text, Number& number) {
  text.remove_prefix(text.starts_with('+') ? 1 : 0);
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  if (parsed.ec != std::errc()) {
    return std::nullopt;
  }
  return text.substr(parsed.ptr - text.data());
}

// What a tree of nodes does not tell about its file.
struct DocumentScan : YAML::EventHandler {
  using Anchor = YAML::anchor_t;
  using Mark = const YAML::Mark&;
  using Style = YAML::EmitterStyle::value;
  using Text = const std::string&;

  // YAML::Load ignores whatever follows the first document, and YAML::LoadAll never returns from a
  // stray comma.
  explicit DocumentScan(const std::string& text) {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    has_second_document =
        parser.HandleNextDocument(*this) && parser.HandleNextDocument(*this) && has_content;
  }

  void note(Mark mark, Anchor anchor) {
    has_content = true;
    if (anchor != YAML::NullAnchor) {
      anchors.insert(mark.pos);
    }
  }

  void OnScalar(Mark mark, Text, Anchor anchor, Text) override { note(mark, anchor); }
  void OnSequenceStart(Mark mark, Text, Anchor anchor, Style) override { note(mark, anchor); }
  void OnMapStart(Mark mark, Text, Anchor anchor, Style) override { note(mark, anchor); }

  void OnDocumentStart(Mark) override { has_content = false; }
  void OnDocumentEnd() override {}
  void OnNull(Mark, Anchor) override {}
  void OnAlias(Mark, Anchor) override {}
  void OnSequenceEnd() override {}
  void OnMapEnd() override {}

  std::set<int> anchors;
  bool has_content = false;
  bool has_second_document = false;
};

std::string read_text(const std::string& path) {
  const InputFile file = open_file(path);
  if (file.size() > limits::kConfigBytes) {
    refuse("has {} bytes, and the limit for a config is {}", file.size(), limits::kConfigBytes);
  }

  // yaml-cpp does not know the old Mac's line ends.
  std::string text = file.read(0, file.size());
  if (text.find('\n') == std::string::npos) {
    std::ranges::replace(text, '\r', '\n');
  }
  return text;
}

std::string line_at(const std::string& text, int index) {
  std::istringstream stream(text);
  std::string line;
  for (int count = 0; count <= index; ++count) {
    std::getline(stream, line);
  }
  return line;
}

// For what cannot be seen in an editor. A no-break space may only show on a later line.
const char* advice_on(const std::string& text, int line) {
  if (line_at(text, line).find('\t') != std::string::npos) {
    return ". Indent with spaces, not tabs";
  }
  if (text.find("\u00a0") != std::string::npos) {
    return ". The file has no-break spaces, as copied text does: type plain ones";
  }
  return "";
}

}  // namespace

Setting Setting::from_file(const std::string& path) {
  const std::string text = with_context([&] { return path; }, [&] { return read_text(path); });

  Setting root;
  root.file_ = path;
  try {
    root = root.child(YAML::Load(text), 1);
    const DocumentScan scan(text);
    root.anchors_ = std::make_shared<const std::set<int>>(scan.anchors);
    if (scan.has_second_document) {
      refuse("{}: holds more than one YAML document: remove the `---` between them", path);
    }
  } catch (const YAML::Exception& error) {
    refuse("{}:{}: not valid YAML: {}{}", path, error.mark.line + 1, error.msg,
           advice_on(text, error.mark.line));
  }
  return root;
}

Setting Setting::from_text(const std::vector<std::string>& keys, const std::string& value) {
  YAML::Node node;
  try {
    node.reset(YAML::Load(value));
  } catch (const YAML::Exception& error) {
    refuse("{}: '{}' is not valid YAML: {}", join(keys, "."), value, error.msg);
  }
  if (node.IsNull()) {
    refuse("{}: needs a value", join(keys, "."));
  }

  for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
    YAML::Node parent;
    parent[*key] = node;
    node.reset(parent);
  }
  return Setting().child(node, 0);
}

Setting Setting::child(const YAML::Node& node, int line) const {
  Setting child = *this;
  child.node_ = std::make_shared<const YAML::Node>(node);
  child.line_ = line;
  return child;
}

void Setting::reject(const std::string& problem) const {
  refuse("{}{}{}", file_.empty() ? "" : fmt::format("{}:{}: ", file_, line_),
         keys_.empty() ? "" : keys_ + ": ", problem);
}

bool Setting::is_map() const {
  return node_->IsMap();
}

bool Setting::is_text() const {
  return node_->IsScalar();
}

bool Setting::is_empty() const {
  return node_->IsNull();
}

std::string Setting::text() const {
  if (is_map() || node_->IsSequence()) {
    reject(fmt::format("expected one value, not a {}", is_map() ? "map" : "list"));
  }
  if (node_->Scalar().empty()) {
    reject("needs a value");
  }
  return node_->Scalar();
}

std::string Setting::path() const {
  const std::string written = text();
  const char* home = std::getenv("HOME");
  if (written.starts_with("~/") && home != nullptr) {
    return home + written.substr(1);
  }

  // Without its `..` a path reads better in results, but a link on the way may make it another.
  const fs::path joined = fs::path(file_).parent_path() / written;
  const fs::path shorter = joined.lexically_normal();
  std::error_code error;
  const bool is_same = fs::weakly_canonical(joined, error) == fs::weakly_canonical(shorter, error);
  return is_same && !error ? shorter : joined;
}

bool Setting::flag() const {
  bool value = false;
  if (const std::string written = text(); !YAML::convert<bool>::decode(*node_, value)) {
    reject(fmt::format("expected true or false, not '{}'", written));
  }
  return value;
}

int Setting::integer(int lowest, int highest) const {
  const std::string written = text();
  int value = 0;
  if (parse_number(written, value) != "" || value < lowest || value > highest) {
    reject(fmt::format("expected a whole number from {}{}, not '{}'", lowest,
                       highest == INT32_MAX ? " up" : fmt::format(" to {}", highest), written));
  }
  return value;
}

uint64_t Setting::natural() const {
  const std::string written = text();
  uint64_t value = 0;
  if (parse_number(written, value) != "") {
    reject(fmt::format("expected a whole number from 0 up, not '{}'", written));
  }
  return value;
}

float Setting::real() const {
  const std::string written = text();
  float value = 0;
  if (parse_number(written, value) != "" || !std::isfinite(value)) {
    reject(fmt::format("expected a number such as 0.5, not '{}'", written));
  }
  return value;
}

size_t Setting::bytes() const {
  std::string written = lower_case(text());
  std::erase(written, ' ');

  double number = 0;
  const auto unit = parse_number(written, number);
  for (const auto& [name, factor] : kByteUnits) {
    if (unit == name && number >= 0 && number * factor < 0x1p62) {
      return static_cast<size_t>(std::ceil(number * factor));
    }
  }
  reject(fmt::format("expected a size such as 512 MiB or 2 GB, not '{}'", text()));
}

size_t Setting::index_in(const std::vector<std::string>& words) const {
  const auto found = std::find(words.begin(), words.end(), lower_case(text()));
  if (found == words.end()) {
    reject(fmt::format("expected one of {}, not '{}'", join(words), text()));
  }
  return found - words.begin();
}

std::vector<Setting> Setting::items() const {
  if (!node_->IsSequence()) {
    return {*this};
  }

  if (node_->size() > limits::kConfigListItems) {
    reject(fmt::format("has more than {} items", limits::kConfigListItems));
  }

  std::vector<Setting> items;
  for (const auto& item : *node_) {
    items.push_back(child(item, item.Mark().line + 1));
  }
  return items;
}

std::vector<Setting> Setting::entries() const {
  size_t budget = limits::kConfigMapEntries;
  return merged_entries(budget, 0);
}

// The budget counts every entry that is looked at, since aliases can merge one map many times.
std::vector<Setting> Setting::merged_entries(size_t& budget, int depth) const {
  if (!is_map() && !is_empty()) {
    reject(depth > 0 ? "`<<` takes a map or a list of maps, as in `<<: *defaults`"
                     : "expected lines of `key: value`, with a space after the colon");
  }
  if (depth > limits::kConfigMergeDepth) {
    reject(fmt::format("`<<` merges a map into itself, or more than {} deep",
                       limits::kConfigMergeDepth));
  }
  if (node_->size() + (depth > 0 ? 1 : 0) > budget) {
    reject(fmt::format("has more than {} entries", limits::kConfigMapEntries));
  }
  budget -= node_->size() + (depth > 0 ? 1 : 0);

  std::vector<Setting> own;
  std::vector<Setting> sources;
  std::set<std::string> names;
  for (const auto& pair : *node_) {
    const int line = pair.first.Mark().line + 1;
    Setting entry = child(pair.second, line);
    const std::string name = child(pair.first, line).text();

    // In quotes, which the tag "!" stands for, it is a key like any other.
    if (name == "<<" && pair.first.Tag() != "!") {
      std::ranges::move(entry.items(), std::back_inserter(sources));
      continue;
    }

    entry.name_ = name;
    entry.keys_ += (keys_.empty() ? "" : ".") + name;
    if (!names.insert(name).second) {
      entry.reject("is set twice");
    }
    own.push_back(std::move(entry));
  }

  std::vector<Setting> entries;
  for (const Setting& source : sources) {
    for (Setting& entry : source.merged_entries(budget, depth + 1)) {
      if (names.insert(entry.name_).second) {
        entries.push_back(std::move(entry));
      }
    }
  }
  std::ranges::move(own, std::back_inserter(entries));
  return entries;
}

// On the value itself, or on one of its items.
bool Setting::holds_an_anchor() const {
  const auto is_anchored = [&](const YAML::Node& node) {
    return anchors_ && anchors_->contains(node.Mark().pos) && node.Mark().line + 1 >= line_;
  };
  return is_anchored(*node_) || std::any_of(node_->begin(), node_->end(), [&](const auto& item) {
           return is_map() ? is_anchored(item.second) : is_anchored(item);
         });
}

void Setting::read_keys(const std::vector<Key>& keys) const {
  std::vector<std::string> names;
  names.reserve(keys.size());
  for (const Key& key : keys) {
    names.push_back(key.name);
  }

  for (const Setting& entry : entries()) {
    const auto known = std::find(names.begin(), names.end(), entry.name_);
    if (known == names.end()) {
      // A top-level key of the user's own may hold what other keys refer to.
      if (keys_.empty() && entry.holds_an_anchor() && !is_slip_for_one_of(entry.name_, names)) {
        continue;
      }
      entry.reject("unknown key. " + suggestion(entry.name_, names));
    }
    if (!entry.is_empty()) {
      keys[known - names.begin()].read(entry);
    }
  }
}

}  // namespace mini_infer
