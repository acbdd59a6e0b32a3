// The normalisations, and Softmax.
#pragma once

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

// For LayerNormalization and RMSNormalization. Scale and bias may broadcast to the whole input.
struct LayerNormParam {
  int64_t axis = -1;
  float epsilon = 1e-5F;
  int64_t stash_type = 1;

  void fields(Fields& field) {
    field("axis", axis);
    field("epsilon", epsilon);
    field("stash_type", stash_type);
  }

  // Each of `outer` rows of `length` elements is normalised alone.
  AxisSplit split(const Tensor& x) const {
    return split_at(x, normalize_axis(axis, x.rank()), x.rank());
  }
};

struct BatchNormParam {
  enum Input { kData, kScale, kBias, kMean, kVariance };
  enum Output { kResult, kRunningMean, kRunningVariance, kBatchMean, kBatchInverseDeviation };

  float epsilon = 1e-5F;
  float momentum = 0.9F;
  bool spatial = true;
  bool training_mode = false;

  void fields(Fields& field) {
    field("epsilon", epsilon);
    field("momentum", momentum);
    field("spatial", spatial);
    field("training_mode", training_mode);
  }
};

// Whether a BatchNormalization takes its statistics from the batch, as in training. Before version
// 14, a node says so by having more than one output.
inline bool uses_batch_statistics(Node node) {
  bool has_more_outputs = false;
  for (int index = 1; index < node.output_count(); ++index) {
    has_more_outputs = has_more_outputs || node.output(index);
  }
  return node.version() < 14 ? has_more_outputs : node.param<BatchNormParam>().training_mode;
}

// Whether a BatchNormalization only scales and shifts each channel. Kernels and folds take no
// other form, and onnx_functions spells those out.
inline bool is_channel_affine(Node node) {
  return !uses_batch_statistics(node) && node.input(BatchNormParam::kScale).rank() == 1;
}

struct InstanceNormParam {
  float epsilon = 1e-5F;

  void fields(Fields& field) { field("epsilon", epsilon); }
};

// Scale and bias have an element for each group before version 21, and then for each channel.
struct GroupNormParam {
  int64_t num_groups = 1;
  float epsilon = 1e-5F;
  int64_t stash_type = 1;

  void fields(Fields& field) {
    field.required("num_groups", num_groups);
    field("epsilon", epsilon);
    field("stash_type", stash_type);
  }
};

struct LpNormParam {
  int64_t axis = -1;
  int64_t p = 2;

  void fields(Fields& field) {
    field("axis", axis);
    field("p", p);
  }
};

struct LrnParam {
  int64_t size = 1;
  float alpha = 1e-4F;
  float beta = 0.75F;
  float bias = 1;

  void fields(Fields& field) {
    field.required("size", size);
    field("alpha", alpha);
    field("beta", beta);
    field("bias", bias);
  }
};

// For Softmax, LogSoftmax and Hardmax.
struct SoftmaxParam {
  std::optional<int64_t> axis;

  void fields(Fields& field) { field("axis", axis); }
};

// The axes in [first, last) are normalised together. Give them to split_at.
struct SoftmaxAxes {
  int first = 0;
  int last = 0;
};

// Before version 13, the axis and all after it count as one.
inline SoftmaxAxes softmax_axes(Node node) {
  const bool flattens = node.version() < 13;
  const int rank = node.input(0).rank();
  const int axis =
      normalize_axis(node.param<SoftmaxParam>().axis.value_or(flattens ? 1 : -1), rank);
  return {axis, flattens ? rank : axis + 1};
}

}  // namespace mini_infer::onnx_ops
