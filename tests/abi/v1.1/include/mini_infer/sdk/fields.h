// Typed parameters. A Param struct names its fields once, and that gives the schema their types
// and defaults, reads them from a node, and writes them to a new one:
//
//   struct ScaleParam {
//     float factor = 1;             // the default
//     std::optional<int64_t> axis;  // no default
//
//     void fields(Fields& field) {
//       field("factor", factor);
//       field("axis", axis);
//     }
//   };
//
// A member is a number, a bool, a std::string, a vector of one of those, a TensorField, or a
// std::optional of any of them. A node holds integers as int64_t, and other numbers as float.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "mini_infer/sdk/owned_strings.h"
#include "mini_infer/sdk/tensor.h"

namespace mini_infer::sdk {

// A tensor that a node holds as a field. Copies share the bytes.
class TensorField {
 public:
  TensorField() = default;

  explicit TensorField(const mi_tensor& tensor) {
    const Tensor source(&tensor);
    const auto* bytes = static_cast<const char*>(source.raw());

    auto copy = std::make_shared<Contents>();
    copy->dims = source.dims().to_vector();
    copy->bytes.assign(bytes, bytes + source.bytes());
    copy->tensor = {sizeof(mi_tensor), tensor.dtype, tensor.rank,        copy->dims.data(),
                    nullptr,           kLinear,      copy->bytes.data(), nullptr};
    if (source.dtype() == DataType::kString) {
      copy->own_text(source);
    }
    contents_ = std::move(copy);
  }

  explicit operator bool() const { return contents_ != nullptr; }
  const mi_tensor* raw() const { return contents_ ? &contents_->tensor : nullptr; }

  Tensor tensor() const {
    require(contents_ != nullptr, "a tensor field was read, but the node has none");
    return Tensor(raw());
  }

 private:
  struct Contents {
    mi_tensor tensor;
    std::vector<int64_t> dims;
    std::vector<char> bytes;
    OwnedStrings text;

    void own_text(const Tensor& source) {
      std::vector<std::string> texts(static_cast<size_t>(source.size()));
      for (size_t index = 0; index < texts.size(); ++index) {
        texts[index] = source.data<String>()[index].view();
      }
      text = OwnedStrings(std::move(texts));

      for (size_t index = 0; index < text.size(); ++index) {
        static_cast<String*>(tensor.data)[index] = text[index];
      }
    }
  };

  std::shared_ptr<const Contents> contents_;
};

namespace detail {

template <class T>
inline constexpr bool kIsFieldItem = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;

template <class T>
inline constexpr bool kIsField = kIsFieldItem<T> || std::is_same_v<T, TensorField>;

template <class T>
inline constexpr bool kIsField<std::vector<T>> = kIsFieldItem<T>;

template <class T>
inline constexpr bool kIsField<std::optional<T>> = kIsField<T>;

}  // namespace detail

// What a Param's fields method is called with, once for each member.
class Fields {
 public:
  // Lists the members that it is shown. The list points into them.
  Fields() = default;

  // Fills the members that it is shown from a node.
  explicit Fields(const mi_node* node) : node_(node) {}

  template <class Member>
  void operator()(const char* name, Member& member) {
    if constexpr (!detail::kIsField<Member>) {
      static_assert(detail::kIsField<Member>,
                    "A field must be a number, a bool, a std::string, a std::vector of one of "
                    "those, a TensorField, or a std::optional of any of them");
    } else if (node_ == nullptr) {
      mi_field field = describe(member);
      field.name = name;
      list_.push_back(field);
    } else if (const mi_field* field = detail::host->graph->field(node_, name)) {
      require(field->type == describe(member).type, "the field '", name,
              "' has another type in the operator's schema");
      read(*field, member);
    }
  }

  // A node without this field is refused.
  template <class Member>
  void required(const char* name, Member& member) {
    (*this)(name, member);
    if (node_ == nullptr) {
      list_.back().required = 1;
    }
  }

  std::vector<const mi_field*> list() const {
    std::vector<const mi_field*> pointers;
    pointers.reserve(list_.size());
    for (const mi_field& field : list_) {
      pointers.push_back(&field);
    }
    return pointers;
  }

 private:
  // What a node holds for a member's number.
  template <class T>
  using Stored = std::enable_if_t<std::is_arithmetic_v<T>,
                                  std::conditional_t<std::is_integral_v<T>, int64_t, float>>;

  static mi_field make(mi_field_type type, const void* data, size_t count) {
    return {sizeof(mi_field), type, 0, nullptr, data, static_cast<int64_t>(count)};
  }

  static mi_field describe(const int64_t& value) { return make(MI_FIELD_INT, &value, 1); }
  static mi_field describe(const float& value) { return make(MI_FIELD_FLOAT, &value, 1); }
  static mi_field describe(const TensorField& x) { return make(MI_FIELD_TENSOR, x.raw(), 1); }

  static mi_field describe(const std::string& text) {
    return make(MI_FIELD_STRING, text.data(), text.size());
  }

  static mi_field describe(const std::vector<int64_t>& items) {
    return make(MI_FIELD_INTS, items.empty() ? nullptr : items.data(), items.size());
  }

  static mi_field describe(const std::vector<float>& items) {
    return make(MI_FIELD_FLOATS, items.empty() ? nullptr : items.data(), items.size());
  }

  mi_field describe(const std::vector<std::string>& items) {
    std::vector<const char*>& pointers = keep(std::vector<const char*>());
    for (const std::string& item : items) {
      pointers.push_back(item.c_str());
    }
    return make(MI_FIELD_STRINGS, pointers.data(), pointers.size());
  }

  template <class T, class Number = Stored<T>>
  mi_field describe(const T& value) {
    return describe(keep(static_cast<Number>(value)));
  }

  template <class T, class Number = Stored<T>>
  mi_field describe(const std::vector<T>& items) {
    return describe(keep(std::vector<Number>(items.begin(), items.end())));
  }

  template <class T>
  mi_field describe(const std::optional<T>& member) {
    return member ? describe(*member) : make(describe(T{}).type, nullptr, 0);
  }

  template <class T>
  static const T* items(const mi_field& field) {
    return static_cast<const T*>(field.data);
  }

  template <class T>
  T& keep(T converted) {
    const auto copy = std::make_shared<T>(std::move(converted));
    converted_.push_back(copy);
    return *copy;
  }

  template <class T>
  static T number_at(const mi_field& field, size_t index) {
    const Stored<T> stored = items<Stored<T>>(field)[index];
    const auto number = static_cast<T>(stored);
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      require(static_cast<int64_t>(number) == stored && (std::is_signed_v<T> || stored >= 0),
              "the field '", field.name, "' cannot be ", stored, ": that is out of its range");
    }
    return number;
  }

  template <class T, class = Stored<T>>
  static void read(const mi_field& field, T& value) {
    value = number_at<T>(field, 0);
  }

  static void read(const mi_field& field, TensorField& tensor) {
    tensor = TensorField(*items<mi_tensor>(field));
  }

  static void read(const mi_field& field, std::string& text) {
    text.assign(items<char>(field), static_cast<size_t>(field.count));
  }

  static void read(const mi_field& field, std::vector<std::string>& list) {
    list.assign(items<const char*>(field), items<const char*>(field) + field.count);
  }

  template <class T>
  static void read(const mi_field& field, std::vector<T>& list) {
    list.resize(static_cast<size_t>(field.count));
    for (size_t index = 0; index < list.size(); ++index) {
      list[index] = number_at<T>(field, index);
    }
  }

  template <class T>
  static void read(const mi_field& field, std::optional<T>& member) {
    read(field, member.emplace());
  }

  const mi_node* node_ = nullptr;
  std::vector<mi_field> list_;
  std::vector<std::shared_ptr<void>> converted_;  // What the list points to, beside the members.
};

// The Param of an operator that has no fields.
struct NoParam {
  void fields(Fields& /*field*/) {}
};

}  // namespace mini_infer::sdk
