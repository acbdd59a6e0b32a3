// The operators that take indices as data. An index may count from the end, and must be checked.
#pragma once

#include "plugin_packs/onnx_ops/checks.h"

namespace mini_infer::onnx_ops {

// For Gather and GatherElements.
struct GatherParam {
  int64_t axis = 0;

  void fields(Fields& field) { field("axis", axis); }
};

struct GatherNDParam {
  int64_t batch_dims = 0;

  void fields(Fields& field) { field("batch_dims", batch_dims); }
};

enum class ScatterReduction { kNone, kAdd, kMul, kMax, kMin };

// For ScatterElements and, without the axis, ScatterND.
struct ScatterParam {
  int64_t axis = 0;
  std::string reduction = "none";

  void fields(Fields& field) {
    field("axis", axis);
    field("reduction", reduction);
  }

  ScatterReduction kind() const {
    return choice<ScatterReduction>("reduction", reduction, {"none", "add", "mul", "max", "min"});
  }
};

// Returns the index counted from the start.
inline int64_t checked_index(int64_t index, int64_t size) {
  require(-size <= index && index < size, "the index ", index, " is outside an axis of size ",
          size);
  return index < 0 ? index + size : index;
}

}  // namespace mini_infer::onnx_ops
