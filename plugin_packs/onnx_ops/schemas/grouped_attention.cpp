// AppendToCache and GroupedAttention.
#include "plugin_packs/common/onnx/grouped_attention.h"

namespace mini_infer::onnx_ops {
namespace {

void require_lengths(const ShapeContext& node, int input, Dim batch) {
  require(node.input(input).dtype() == DataType::kInt32, "the sequences' lengths must be int32");
  require_vector(node, input, batch, "sequence");
}

void infer_append_to_cache(ShapeContext& node, const AppendToCacheParam& param) {
  using enum AppendToCacheParam::Input;
  require_type(node, kEntries, TypeClass::kFloat);
  require_rank(node, kEntries, 3);
  require_type(node, kRoom, TypeClass::kIndex);
  require_scalar(node, kRoom);

  const Value entries = node.input(kEntries);
  require(param.heads > 0, "there must be at least one head");
  node.require(entries.dim(2) % param.heads == 0, "the width must be a multiple of the heads");
  require_lengths(node, kStarts, entries.dim(0));

  Shape shape = {entries.dim(0), param.heads, 0, entries.dim(2) / param.heads};
  if (const Value past = node.input(kPast)) {
    require(past.dtype() == entries.dtype(), "the cache must have the type of its new entries");
    require_rank(node, kPast, 4);
    shape[2] = past.dim(2);
    require_shape(node, kPast, shape);
  }

  if (const auto room = node.integer_contents(kRoom)) {
    shape[2] = room->front();
    node.require(entries.dim(1) <= shape[2], "the cache has no room for the new entries");
  } else {
    shape[2] = node.late_dim();
  }
  node.set_output(0, entries.dtype(), shape);
}

void infer_grouped_attention(ShapeContext& node, const GroupedAttentionParam& param) {
  using enum GroupedAttentionParam::Input;
  require(param.is_causal || param.window <= 0, "only causal attention has a window");
  const DataType dtype = common_type(node, TypeClass::kFloat, kQuery, kStarts);
  require_rank(node, kQuery, 3);
  require_rank(node, kKeys, 4);

  const Value query = node.input(kQuery);
  const Value keys = node.input(kKeys);
  require_shape(node, kValues, keys.shape());
  require_lengths(node, kStarts, query.dim(0));
  require_lengths(node, kEnds, query.dim(0));
  node.require(keys.dim(0) == query.dim(0), "the cache's batch differs from the queries'");
  node.require(keys.dim(1) * keys.dim(3) >= 1, "the cache's heads must not be empty");
  node.require(query.dim(2) % (keys.dim(1) * keys.dim(3)) == 0,
               "each head of the cache must serve equally many heads of the queries");

  const Dim heads = query.dim(2) / keys.dim(3);
  require_vector(node, kSinks, heads, "head");
  require_rank(node, kBias, 4);
  if (const Value bias = node.input(kBias)) {
    require_broadcasts(node, kBias, {query.dim(0), heads, query.dim(1), bias.dim(3)});
  }
  for (const Value addend : {node.input(kBias), node.input(kSinks)}) {
    require(!addend || addend.dtype() == dtype, "a bias or a sink must have the queries' type");
  }
  node.set_output(0, query);
}

REGISTER_SCHEMA(kStockDomain, kAppendToCache.type, infer_append_to_cache).inputs(3, 4);
REGISTER_SCHEMA(kStockDomain, kGroupedAttention.type, infer_grouped_attention).inputs(5, 7);

}  // namespace
}  // namespace mini_infer::onnx_ops
