#include "plugin_packs/common/fusion/cached_attention.h"

#include <cmath>

#include "plugin_packs/common/fusion/attention_rewrites.h"

namespace mini_infer::fusion {
namespace {

using namespace onnx_ops;
using Cached = CachedAttentionParam;

void check_operands(ShapeContext& node, const Cached& param) {
  require(param.heads > 0 && param.head_size > 0, "heads and head_size must be positive");
  require(std::isfinite(param.scale), "scale must be finite");
  require(param.offsets.size() == 3, "offsets must have three entries");
  require(param.is_causal || param.window <= 0, "only causal attention has a window");
  require(node.input(Cached::kPastKeys) && node.input(Cached::kPastValues), "a cache is missing");
  require_rank(node, kQuery, 3);
  require_rank(node, Cached::kPastKeys, 4);

  const Value query = node.input(kQuery);
  const Value past = node.input(Cached::kPastKeys);
  const auto key_heads = past.dim(1).number();
  require(key_heads && *key_heads > 0 && param.heads % *key_heads == 0,
          "each head of the cache must serve equally many heads of the queries");
  for (const int cache : {Cached::kPastKeys, Cached::kPastValues}) {
    require_shape(node, cache, {query.dim(0), *key_heads, past.dim(2), param.head_size});
  }

  for (const int index : {kQuery, kKey, kValue}) {
    require_rank(node, index, 3);
    const Dim width = node.input(index).dim(2);
    const Dim heads = index == kQuery ? param.heads : *key_heads;
    require(param.offsets[index] >= 0, "an offset is negative");
    require_shape(node, index, {query.dim(0), query.dim(1), width});
    node.require(heads * param.head_size + param.offsets[index] <= width,
                 "the heads reach past the end of a row");
  }
}

void check_angles(ShapeContext& node, const Cached& param) {
  const Value cosines = node.input(Cached::kCosines);
  const Value positions = node.input(Cached::kPositions);
  const Shape tokens = {node.input(kQuery).dim(0), node.input(kQuery).dim(1)};
  require(static_cast<bool>(node.input(Cached::kSines)), "the sines are missing");
  require_rank(node, Cached::kCosines, positions ? 2 : 3);
  require_shape(node, Cached::kSines, cosines.shape());
  node.require(2 * cosines.dim(-1) <= param.head_size, "there are more angles than pairs");

  if (positions) {
    require(positions.dtype() == DataType::kInt64, "the positions must be int64");
    require_rank(node, Cached::kPositions, 2);
    require_broadcasts(node, Cached::kPositions, tokens);
  } else {
    require_broadcasts(node, Cached::kCosines, {tokens[0], tokens[1], cosines.dim(2)});
  }
}

Dim stated_room(ShapeContext& node) {
  for (const int lengths : {Cached::kStarts, Cached::kEnds}) {
    require(node.input(lengths).dtype() == DataType::kInt32, "the lengths must be int32");
    require_vector(node, lengths, node.input(kQuery).dim(0), "sequence");
  }
  const auto room = node.input(Cached::kRoom).elements();
  require(room && room->size() == 1, "the room must be one number that the shapes decide");
  node.require(node.input(kQuery).dim(1) <= room->front(),
               "the cache has no room for the new entries");
  return room->front();
}

void infer_cached_attention(ShapeContext& node, const Cached& param) {
  const DataType dtype = common_type(node, TypeClass::kFloat, kQuery, Cached::kStarts);
  for (const int index : {Cached::kSinks, Cached::kCosines, Cached::kSines}) {
    require(!node.input(index) || node.input(index).dtype() == dtype,
            "the sinks and the angles must have the queries' type");
  }
  check_operands(node, param);
  if (node.input(Cached::kCosines)) {
    check_angles(node, param);
  }

  const Value query = node.input(kQuery);
  const bool has_lengths = static_cast<bool>(node.input(Cached::kStarts));
  Shape cache = node.input(Cached::kPastKeys).shape();
  cache[2] = has_lengths ? stated_room(node) : cache[2] + query.dim(1);

  require_vector(node, Cached::kSinks, param.heads, "head");
  require_rank(node, kMask, 4);
  if (const Value mask = node.input(kMask)) {
    const Dim width = has_lengths || param.has_padded_mask ? mask.dim(3) : cache[2];
    require_broadcasts(node, kMask, {query.dim(0), param.heads, query.dim(1), width});
    if (param.has_padded_mask) {
      node.require(cache[2] <= width, "the mask is shorter than the caches");
    }
  }

  const Shape result = {query.dim(0), query.dim(1), Dim(param.heads) * param.head_size};
  node.set_multiply_adds(result, cache[2] * 2);
  node.set_output(Cached::kResult, dtype, result);
  node.set_output(Cached::kPresentKeys, dtype, cache);
  node.set_output(Cached::kPresentValues, dtype, cache);
}

}  // namespace

Schema& register_cached_attention(const Target& target) {
  add_rewrite(target, kPhaseCaches, "fuse_spelled_cache", "", "Softmax", fuse_spelled_cache);
  add_rewrite(target, kPhaseCaches, "fuse_grouped_attention", kStockDomain, kGroupedAttention.type,
              fuse_grouped_attention);
  add_rewrite(target, kPhaseCaches, "take_in_rotation", target.domain, kCachedAttention,
              take_in_rotation);
  return add_schema(target.domain, kCachedAttention, infer_cached_attention)
      .inputs(kMask, Cached::kInputCount)
      .outputs(Cached::kOutputCount);
}

}  // namespace mini_infer::fusion
