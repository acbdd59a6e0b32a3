// A node's fields, held in the form in which packs read them.
#pragma once

#include <map>
#include <memory>

#include "host/graph/tensor_view.h"
#include "mini_infer/graph/graph.h"

namespace mini_infer {

class StoredField {
 public:
  StoredField(std::string name, Field value);
  StoredField(const StoredField&) = delete;
  StoredField& operator=(const StoredField&) = delete;

  const Field& value() const { return value_; }
  const mi_field& view() const { return view_; }

  // For cache keys. Of a tensor, only the shape counts.
  std::string fingerprint() const;

 private:
  std::string name_;
  Field value_;
  std::vector<const char*> strings_;
  TensorView tensor_;
  mi_field view_{};
};

using FieldMap = std::map<std::string, std::shared_ptr<const StoredField>, std::less<>>;

void set_field(FieldMap& fields, const std::string& name, Field value);

// Copies a pack's field, which has data.
Field read_field(const mi_field& field);

const char* field_type_name(mi_field_type type);

// ONNX leaves attributes whose names begin with two underscores to tools, for their own notes.
inline bool is_tool_note(std::string_view attribute) {
  return attribute.starts_with("__");
}

}  // namespace mini_infer
