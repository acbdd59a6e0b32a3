#include "frontends/generation/settings_file.h"

#include "frontends/importers/files.h"
#include "host/core/error.h"

namespace mini_infer::generation {
namespace {

using Json = nlohmann::json;

bool is_whole_number(const Json& value) {
  return value.is_number_unsigned() ? value.get<uint64_t>() <= INT64_MAX
                                    : value.is_number_integer();
}

Json parse_object(const std::string& path) {
  constexpr uint64_t kMostBytes = uint64_t{16} << 20;
  const InputFile file = open_file(path);
  if (file.size() > kMostBytes) {
    refuse("it has {} bytes, and the limit is {}", file.size(), kMostBytes);
  }

  Json values;
  try {
    values = Json::parse(file.head(kMostBytes));
  } catch (const Json::exception& error) {
    refuse("it is not JSON: {}", error.what());
  }
  if (!values.is_object()) {
    refuse("it must hold a JSON object");
  }
  return values;
}

}  // namespace

SettingsFile::SettingsFile(const std::filesystem::path& path) : place_(path.string() + ": ") {
  values_ = std::make_shared<const Json>(
      std::filesystem::exists(path)
          ? with_context([&] { return path.string(); }, [&] { return parse_object(path); })
          : Json::object());
}

SettingsFile SettingsFile::section(const std::string& key) const {
  const Json* value = find(key);
  require(value == nullptr || value->is_object(), key, "an object");

  SettingsFile part = *this;
  part.values_ = value != nullptr ? std::shared_ptr<const Json>(values_, value)
                                  : std::make_shared<const Json>(Json::object());
  part.place_ += key + ".";
  return part;
}

const Json* SettingsFile::find(const std::string& key) const {
  const auto found = values_->find(key);
  return found == values_->end() || found->is_null() ? nullptr : &*found;
}

void SettingsFile::require(bool holds, const std::string& key, const char* expected) const {
  if (!holds) {
    refuse("{}{} must be {}", place_, key, expected);
  }
}

void SettingsFile::read(const std::string& key, bool& target) const {
  if (const Json* value = find(key)) {
    require(value->is_boolean(), key, "true or false");
    target = value->get<bool>();
  }
}

void SettingsFile::read(const std::string& key, int64_t& target) const {
  if (const Json* value = find(key)) {
    require(is_whole_number(*value), key, "a whole number");
    target = value->get<int64_t>();
  }
}

void SettingsFile::read(const std::string& key, std::optional<int64_t>& target) const {
  if (find(key) != nullptr) {
    read(key, target.emplace());
  }
}

void SettingsFile::read(const std::string& key, double& target) const {
  if (const Json* value = find(key)) {
    require(value->is_number(), key, "a number");
    target = value->get<double>();
  }
}

void SettingsFile::read(const std::string& key, std::string& target) const {
  if (const Json* value = find(key)) {
    require(value->is_string(), key, "a string");
    target = value->get<std::string>();
  }
}

// To this library, a number is a range of one.
void SettingsFile::read(const std::string& key, std::vector<int64_t>& target) const {
  if (const Json* value = find(key)) {
    require(!value->is_object() && std::all_of(value->begin(), value->end(), is_whole_number), key,
            "a whole number, or a list of them");
    target.assign(value->begin(), value->end());
  }
}

}  // namespace mini_infer::generation
