// The operators that take indices as data. An index may count from the end, and must be checked.
#pragma once

#include "plugin_packs/common/onnx/checks.h"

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

enum class ScatterReduction { kNone, kAdd, kMul, kMax, kMin, kMean };

// For ScatterElements and, without the axis, ScatterND.
struct ScatterParam {
  int64_t axis = 0;
  std::string reduction = "none";

  void fields(Fields& field) {
    field("axis", axis);
    field("reduction", reduction);
  }

  ScatterReduction kind() const {
    return choice<ScatterReduction>("reduction", reduction,
                                    {"none", "add", "mul", "max", "min", "mean"});
  }
};

struct TensorScatterParam {
  int64_t axis = -2;
  std::string mode = "linear";

  void fields(Fields& field) {
    field("axis", axis);
    field("mode", mode);
  }

  bool is_circular() const { return choice("mode", mode, {"linear", "circular"}) == 1; }
};

struct ReverseSequenceParam {
  int64_t batch_axis = 1;
  int64_t time_axis = 0;

  void fields(Fields& field) {
    field("batch_axis", batch_axis);
    field("time_axis", time_axis);
  }
};

struct OneHotParam {
  int64_t axis = -1;

  void fields(Fields& field) { field("axis", axis); }
};

// For Compress and Unique, which flatten their input if they have no axis.
struct SelectionParam {
  std::optional<int64_t> axis;
  bool sorted = true;

  void fields(Fields& field) {
    field("axis", axis);
    field("sorted", sorted);
  }

  AxisSplit split(const Tensor& x) const {
    return axis ? split_at(x, *axis) : split_at(x, 0, x.rank());
  }
};

// Returns the index counted from the start.
inline int64_t checked_index(int64_t index, int64_t size) {
  require(-size <= index && index < size, "the index ", index, " is outside an axis of size ",
          size);
  return index < 0 ? index + size : index;
}

}  // namespace mini_infer::onnx_ops
