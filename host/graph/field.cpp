#include "host/graph/field.h"

#include <array>

#include "host/core/abi_bridge.h"
#include "host/core/string_pool.h"
#include "host/core/text.h"

namespace mini_infer {
namespace {

template <class Item, class Stored = Item>
std::vector<Item> read_list(const mi_field& field) {
  const auto* items = static_cast<const Stored*>(field.data);
  return {items, items + field.count};
}

}  // namespace

StoredField::StoredField(std::string name, Field value)
    : name_(std::move(name)), value_(std::move(value)) {
  view_.struct_size = sizeof(view_);
  view_.type = static_cast<mi_field_type>(value_.index()) + MI_FIELD_INT;
  view_.name = name_.c_str();

  const auto point_at = [this](const void* data, size_t count) {
    // An empty list still has data: a null pointer would say that the field is absent.
    view_.data = data != nullptr ? data : this;
    view_.count = static_cast<int64_t>(count);
  };

  std::visit(
      [&]<class T>(const T& held) {
        if constexpr (std::is_arithmetic_v<T>) {
          point_at(&held, 1);
        } else if constexpr (std::is_same_v<T, Tensor>) {
          tensor_ = TensorView(held);
          point_at(tensor_.get(), 1);
        } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
          for (const std::string& text : held) {
            strings_.push_back(text.c_str());
          }
          point_at(strings_.data(), strings_.size());
        } else {
          point_at(held.data(), held.size());
        }
      },
      value_);
}

std::string StoredField::fingerprint() const {
  return std::visit(
      []<class T>(const T& held) -> std::string {
        if constexpr (std::is_same_v<T, Tensor>) {
          return to_string(held.shape());
        } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
          return fmt::format("{}", held);
        } else {
          // With each item's length, since a string may hold any separator.
          return join(held, ",", [](const auto& item) {
            const std::string text = fmt::format("{}", item);
            return fmt::format("{}:{}", text.size(), text);
          });
        }
      },
      value_);
}

void set_field(FieldMap& fields, const std::string& name, Field value) {
  fields[name] = std::make_shared<StoredField>(name, std::move(value));
}

Field read_field(const mi_field& field) {
  switch (field.type) {
    case MI_FIELD_INT:
      return *static_cast<const int64_t*>(field.data);
    case MI_FIELD_FLOAT:
      return *static_cast<const float*>(field.data);
    case MI_FIELD_STRING:
      return std::string(static_cast<const char*>(field.data), field.count);
    case MI_FIELD_INTS:
      return read_list<int64_t>(field);
    case MI_FIELD_FLOATS:
      return read_list<float>(field);
    case MI_FIELD_STRINGS:
      return read_list<std::string, const char*>(field);
    case MI_FIELD_TENSOR:
      return with_own_text(copy_of(read_struct(static_cast<const mi_tensor*>(field.data))));
    default:
      refuse("the field '{}' has the unknown type {}", read_string(field.name), field.type);
  }
}

const char* field_type_name(mi_field_type type) {
  static constexpr std::array kNames = {
      "an integer",       "a float",           "a string", "a list of integers",
      "a list of floats", "a list of strings", "a tensor"};
  return kNames.at(type - MI_FIELD_INT);
}

}  // namespace mini_infer
