// Matrix products, and attention.
#include "plugin_packs/common/onnx/matmul.h"

#include "plugin_packs/common/onnx/attention.h"

namespace mini_infer::onnx_ops {
namespace {

void infer_matmul(ShapeContext& node) {
  const DataType dtype = common_type(node, TypeClass::kNumber);
  node.set_output(0, dtype, matmul_output_shape(node));
}

void infer_gemm(ShapeContext& node, const GemmParam& param) {
  const DataType dtype = common_type(node, TypeClass::kNumber);
  const bool any_rank = node.version() >= 29;
  require_rank(node, 0, any_rank ? 1 : 2, any_rank ? kUnbounded : 2);
  require_rank(node, 1, 2);

  Shape shape = node.input(0).shape();
  if (param.transpose_a && shape.size() > 1) {
    std::swap(shape[shape.size() - 2], shape.back());
  }
  node.require(shape.back() == node.input(1).dim(param.transpose_b ? 1 : 0),
               "A's columns must be as many as B's rows");
  shape.back() = node.input(1).dim(param.transpose_b ? 0 : 1);
  require_broadcasts(node, 2, shape);
  node.set_multiply_adds(shape, node.input(1).dim(param.transpose_b ? 1 : 0));
  node.set_output(0, dtype, shape);
}

HeadSizes<Dim> checked_heads(const ShapeContext& node, int index, std::optional<int64_t> heads) {
  require_rank(node, index, 3, 4);
  const Value input = node.input(index);
  const HeadSizes<Dim> sizes = head_sizes(input.shape(), heads);
  if (input.rank() == 3) {
    node.require(sizes.heads * sizes.head_size == input.dim(2), "the last dim of '", input.name(),
                 "' must be a multiple of its number of heads");
  }
  return sizes;
}

// The cache's shape once the new keys or values have joined it.
Shape extended_cache(const ShapeContext& node, int past, const HeadSizes<Dim>& added) {
  Shape shape = {added.batch, added.heads, 0, added.head_size};
  if (const Value cache = node.input(past)) {
    require_rank(node, past, 4);
    shape[2] = cache.dim(2);
    node.require_same_shape(cache.shape(), shape,
                            "the past keys or values do not fit the new ones");
  }
  shape[2] += added.length;
  return shape;
}

// A mask may be shorter than the keys, and then hides the rest.
void check_attention_mask(const ShapeContext& node, Shape scores) {
  if (const Value mask = node.input(AttentionParam::kMask)) {
    require_rank(node, AttentionParam::kMask, 1, 4);
    node.require(mask.dim(-1) <= scores.back(), "the mask is longer than the keys");
    scores.back() = mask.dim(-1);
    require_broadcasts(node, AttentionParam::kMask, scores);
  }
}

void infer_attention(ShapeContext& node, const AttentionParam& param) {
  using enum AttentionParam::Input;
  const DataType dtype = common_type(node, TypeClass::kFloat, kQuery, kValue);
  const DataType value_type = common_type(node, TypeClass::kFloat, kValue, kMask);
  require_rank(node, kKey, node.input(kQuery).rank());
  require_rank(node, kValue, node.input(kQuery).rank());
  require(!node.input(kPastKey) == !node.input(kPastValue),
          "past_key and past_value must be given together");
  if (node.input(kPastKey)) {
    require(node.input(kPastKey).dtype() == dtype && node.input(kPastValue).dtype() == value_type,
            "the past keys and values must have the types of the new ones");
  }
  require(0 <= param.qk_matmul_output_mode && param.qk_matmul_output_mode <= 3,
          "qk_matmul_output_mode must be from 0 to 3");

  const HeadSizes<Dim> q = checked_heads(node, kQuery, param.q_num_heads);
  const HeadSizes<Dim> k = checked_heads(node, kKey, param.kv_num_heads);
  const HeadSizes<Dim> v = checked_heads(node, kValue, param.kv_num_heads);
  node.require(q.batch == k.batch, "Q and K differ in batch size");
  node.require(q.head_size == k.head_size, "Q and K differ in head size");
  node.require(k.heads >= 1, "K has no heads");
  node.require(q.heads % k.heads == 0, "Q's heads must be a multiple of K's");
  require_type(node, kKeyLengths, TypeClass::kIndex);
  require_vector(node, kKeyLengths, q.batch, "item of the batch");

  const Shape keys = extended_cache(node, kPastKey, k);
  const Shape values = extended_cache(node, kPastValue, v);
  node.require_same_shape({k.batch, k.heads, k.length, keys[2]},
                          {v.batch, v.heads, v.length, values[2]},
                          "K and V differ in batch size, heads or length");
  const Shape scores = {q.batch, q.heads, q.length, keys[2]};
  check_attention_mask(node, scores);
  node.set_multiply_adds(scores, q.head_size + v.head_size);

  node.set_output(AttentionParam::kResult, dtype,
                  node.input(kQuery).rank() == 4 ? Shape{q.batch, q.heads, q.length, v.head_size}
                                                 : Shape{q.batch, q.length, q.heads * v.head_size});
  node.set_output(AttentionParam::kPresentKey, dtype, keys);
  node.set_output(AttentionParam::kPresentValue, value_type, values);
  node.set_output(AttentionParam::kScores, dtype, scores);
}

void infer_rotary_embedding(ShapeContext& node, const RotaryEmbeddingParam& param) {
  common_type(node, TypeClass::kFloat, 0, 3);
  const HeadSizes<Dim> x = checked_heads(node, 0, param.num_heads);
  const Dim rotated = param.rotary_embedding_dim > 0 ? param.rotary_embedding_dim : x.head_size;
  node.require(rotated <= x.head_size, "rotary_embedding_dim is larger than a head");
  node.require(rotated % 2 == 0, "the rotated part of a head must have an even size");

  Shape cache = {x.batch, x.length, rotated / 2};
  if (const Value positions = node.input(3)) {
    require_type(node, 3, TypeClass::kIndex);
    require_rank(node, 3, 2);
    require_broadcasts(node, 3, {x.batch, x.length});
    require_rank(node, 1, 2);
    cache = {node.input(1).dim(0), rotated / 2};
  } else {
    require_rank(node, 1, 3);
    require_broadcasts(node, 1, cache);
    cache = {node.input(1).dim(0), node.input(1).dim(1), rotated / 2};
  }
  node.require_same_shape(node.input(1).shape(), cache, "cos_cache does not fit the input");
  node.require_same_shape(node.input(2).shape(), cache, "sin_cache does not fit the input");
  node.set_output(0, node.input(0));
}

REGISTER_SCHEMA("", "MatMul", infer_matmul).inputs(2);
REGISTER_SCHEMA("", "Gemm", infer_gemm).versions(7).inputs(2, 3);
REGISTER_SCHEMA("", "Attention", infer_attention).versions(23).inputs(3, 7).outputs(1, 4);
REGISTER_SCHEMA("", "RotaryEmbedding", infer_rotary_embedding).versions(23).inputs(3, 4);

}  // namespace
}  // namespace mini_infer::onnx_ops
