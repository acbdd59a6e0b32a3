// Reads an If, Loop or Scan node whose bodies are closed, and refuses what it cannot use.
#pragma once

#include "host/core/error.h"
#include "host/graph/closure.h"
#include "host/graph/ir.h"

namespace mini_infer {

template <class T>
T field_or(const ir::Node& node, const std::string& name, T fallback) {
  const auto found = node.fields.find(name);
  if (found == node.fields.end()) {
    return fallback;
  }
  if (const T* value = std::get_if<T>(&found->second->value())) {
    return *value;
  }
  refuse("the attribute '{}' has the wrong type", name);
}

inline const Graph& body_of(const ir::Node& node, const std::string& role) {
  const auto found = node.bodies.find(role);
  if (found == node.bodies.end()) {
    refuse("the attribute '{}' is required", role);
  }
  return *found->second;
}

// The operator's own inputs come first, and the captured values after them.
inline int own_input_count(const ir::Node& node) {
  const auto captures = field_or<int64_t>(node, kCaptureCount, 0);
  return static_cast<int>(std::ssize(node.inputs) -
                          std::clamp<int64_t>(captures, 0, std::ssize(node.inputs)));
}

inline const ir::Value& required_input(const ir::Node& node, int index) {
  if (index >= own_input_count(node) || node.inputs[index] == nullptr) {
    refuse("its input {} is required, but left out", index);
  }
  return *node.inputs[index];
}

inline void require_scalar(const ir::Value* value, DataType dtype) {
  if (value != nullptr && (value->dtype != dtype || value->boxed_type)) {
    refuse("its input '{}' must be one {}", value->name, name_of(dtype));
  }
}

inline void require_count(const char* what, size_t actual, size_t fewest, size_t most) {
  if (actual < fewest || actual > most) {
    refuse("{} {}, but must be {}", what, actual,
           actual < fewest ? fmt::format("at least {}", fewest) : fmt::format("at most {}", most));
  }
}

}  // namespace mini_infer
