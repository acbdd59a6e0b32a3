// The operators on sequences and on optionals.
#pragma once

#include "mini_infer/sdk/containers.h"
#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

inline bool holds_sequence(int64_t kind) {
  return kind == MI_KIND_SEQUENCE || kind == MI_KIND_OPTIONAL_SEQUENCE;
}

struct SplitToSequenceParam {
  int64_t axis = 0;
  bool keepdims = true;

  void fields(Fields& field) {
    field("axis", axis);
    field("keepdims", keepdims);
  }
};

struct ConcatFromSequenceParam {
  int64_t axis = 0;
  bool new_axis = false;

  void fields(Fields& field) {
    field.required("axis", axis);
    field("new_axis", new_axis);
  }
};

}  // namespace mini_infer::onnx_ops
