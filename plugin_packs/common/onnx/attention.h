// The standard Attention and RotaryEmbedding.
#pragma once

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

struct AttentionParam {
  enum Input { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyLengths };
  enum Output { kResult, kPresentKey, kPresentValue, kScores };

  bool is_causal = false;
  std::optional<int64_t> q_num_heads;  // The two counts are given with inputs of rank 3.
  std::optional<int64_t> kv_num_heads;
  std::optional<float> scale;  // By default, 1 / sqrt(head_size).
  float softcap = 0;
  std::optional<int64_t> softmax_precision;
  int64_t qk_matmul_output_mode = 0;
  int64_t left_window_size = -1;  // Both are unbounded at -1.
  int64_t right_window_size = -1;

  void fields(Fields& field) {
    field("is_causal", is_causal);
    field("q_num_heads", q_num_heads);
    field("kv_num_heads", kv_num_heads);
    field("scale", scale);
    field("softcap", softcap);
    field("softmax_precision", softmax_precision);
    field("qk_matmul_output_mode", qk_matmul_output_mode);
    field("left_window_size", left_window_size);
    field("right_window_size", right_window_size);
  }
};

template <class Size>
struct HeadSizes {
  Size batch;
  Size heads;
  Size length;
  Size head_size;
};

// Reads [batch, heads, length, head_size], or [batch, length, heads * head_size].
template <class Size>
HeadSizes<Size> head_sizes(const std::vector<Size>& shape, std::optional<int64_t> heads) {
  if (shape.size() == 4) {
    return {shape[0], shape[1], shape[2], shape[3]};
  }
  require(heads.value_or(0) > 0, "an input of rank 3 needs a positive number of heads as a field");
  return {shape[0], *heads, shape[1], floor_divide(shape[2], *heads)};
}

struct RotaryEmbeddingParam {
  enum Input { kData, kCosines, kSines, kPositions };

  bool interleaved = false;
  std::optional<int64_t> num_heads;
  int64_t rotary_embedding_dim = 0;  // 0 is the whole head.

  void fields(Fields& field) {
    field("interleaved", interleaved);
    field("num_heads", num_heads);
    field("rotary_embedding_dim", rotary_embedding_dim);
  }
};

// Other nodes are spelled out.
inline bool has_rotary_kernel(Node node) {
  const Value positions = node.input(RotaryEmbeddingParam::kPositions);
  return node.output().dtype() != DataType::kFloat64 &&
         (!positions || positions.dtype() == DataType::kInt64);
}

// Which token takes which row of the tables, or of the positions if the node has them.
struct RotaryTokens {
  int64_t sequence_stride;
  int64_t token_stride;

  explicit RotaryTokens(const Tensor& rows)
      : sequence_stride(rows.dim(0) == 1 ? 0 : rows.dim(1)),
        token_stride(rows.dim(1) == 1 ? 0 : 1) {}

  explicit RotaryTokens(const Call& call)
      : RotaryTokens(call.input(call.has_input(RotaryEmbeddingParam::kPositions)
                                    ? RotaryEmbeddingParam::kPositions
                                    : RotaryEmbeddingParam::kCosines)) {}
};

}  // namespace mini_infer::onnx_ops
