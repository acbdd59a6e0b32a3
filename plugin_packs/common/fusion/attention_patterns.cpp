// The two ways in which a model holds attention: spelled out, and as ONNX's own operator.
#include <limits>

#include "plugin_packs/common/fusion/attention_heads.h"
#include "plugin_packs/common/fusion/attention_rewrites.h"
#include "plugin_packs/common/onnx/attention.h"
#include "plugin_packs/common/onnx/normalization.h"
#include "plugin_packs/common/onnx/patterns.h"

namespace mini_infer::fusion {
namespace {

using namespace onnx_ops;

Value after_narrowing(Value value, DataType dtype) {
  const Node cast = only_read_by(value, "Cast");
  return cast && cast.output().dtype() == dtype ? cast.output() : value;
}

// Matches MatMul(query, key) with any scalar factors, where nothing else reads the steps.
std::optional<HeadwiseAttention> match_scores(Value scores) {
  const Shape shape = scores.shape();
  float scale = 1;

  while (scores && scores.sole_consumer() && same_shape(scores.shape(), shape)) {
    if (const Node product = made_by(scores, "MatMul")) {
      return HeadwiseAttention{.query = product.input(0),
                               .key = product.input(1),
                               .key_transposed = true,
                               .scale = scale};
    }
    if (before_widening(scores) != scores) {
      scores = before_widening(scores);
      continue;
    }
    const WithScalar factor = split_factor(scores);
    scale *= factor.number;
    scores = factor.operand;
  }
  return std::nullopt;
}

// A decoder's mask often has a length of its own name. The product with the values requires that
// it does not widen the scores.
bool has_same_rows(Value scores, Value logits) {
  Shape shape = scores.shape();
  shape.back() = logits.dim(-1);
  return same_shape(shape, logits.shape());
}

std::optional<HeadwiseAttention> match_hidden_scores(Value scores) {
  const auto hiding = match_hiding(scores);
  if (!hiding || !scores.sole_consumer() || !same_shape(hiding->operand.shape(), scores.shape())) {
    return match_scores(scores);
  }

  auto attention = match_scores(hiding->operand);
  if (attention) {
    attention->hiding = hiding;
  }
  return attention;
}

std::optional<HeadwiseAttention> match_masked_scores(Value logits) {
  const Node sum = made_by(logits, "Add");
  if (!sum || !logits.sole_consumer()) {
    return match_hidden_scores(logits);
  }
  for (const auto& [scores, mask] : both_orders(sum)) {
    auto attention = match_hidden_scores(scores);
    if (attention && scores.rank() > 0 && has_same_rows(scores, logits)) {
      attention->mask = mask;
      return attention;
    }
  }
  return std::nullopt;
}

// The result of Where(IsNaN(weights), 0, weights), if that is all that reads the weights.
Value after_nan_guard(Value weights) {
  const std::vector<Node> readers = weights.consumers();
  if (readers.size() != 2 || weights.is_graph_output()) {
    return {};
  }
  const Node test = readers[0].is("IsNaN") ? readers[0] : readers[1];
  const Node where = test.is("IsNaN") ? only_read_by(test.output(), "Where") : Node();
  const bool guards = where && where.input(2) == weights && is_scalar(where.input(1), 0) &&
                      where.output().rank() == weights.rank();
  return guards ? where.output() : Value();
}

// Speech models hide the same weights again after the softmax, so that a hidden row gives zeros.
Value after_hiding_again(Value weights, const std::optional<Hiding>& first) {
  const Node where = only_read_by(weights, "Where");
  const auto again = first && where ? match_hiding(where.output()) : std::nullopt;
  const bool repeats = again && again->number == 0 && again->condition == first->condition &&
                       again->is_hidden_where_true == first->is_hidden_where_true &&
                       same_shape(where.output().shape(), weights.shape());
  return repeats ? where.output() : Value();
}

// Whether the node asks for nothing that FusedAttention lacks.
bool is_plain_attention(Node node, const AttentionParam& param) {
  for (int index = AttentionParam::kPastKey; index < node.input_count(); ++index) {
    if (node.input(index)) {
      return false;
    }
  }
  // A mask that is shorter than the keys is padded with -inf, not broadcast.
  const Value mask = node.input(AttentionParam::kMask);
  const Dim keys = node.input(AttentionParam::kKey).dim(-2);
  return (!mask || (mask.rank() > 0 && mask.rank() <= 4 && mask.dim(-1).is(keys))) &&
         !param.is_causal && param.softcap == 0 && param.left_window_size < 0 &&
         param.right_window_size < 0 && only_first_output_is_used(node);
}

Value additive_mask(Patch& patch, Value mask, DataType dtype) {
  if (!mask || mask.dtype() != DataType::kBool) {
    return mask;
  }
  const Value open = add_filled(patch, dtype, {}, 0);
  const Value closed = add_filled(patch, dtype, {}, -std::numeric_limits<float>::infinity());
  return patch.add_node({"", "Where", 16}, {mask, open, closed}).output();
}

}  // namespace

Value before_widening(Value value) {
  const Node cast = made_by(value, "Cast");
  const bool widens =
      cast && is_16_bit_float(cast.input(0).dtype()) && value.dtype() == DataType::kFloat32;
  return widens ? cast.input(0) : value;
}

std::optional<HeadwiseAttention> match_spelled_attention(Node softmax) {
  const Value given = softmax.input(0);
  const Value logits = given.sole_consumer() ? before_widening(given) : given;
  auto attention = match_masked_scores(logits);
  if (!attention || softmax_axes(softmax).first != logits.rank() - 1) {
    return std::nullopt;
  }

  const DataType dtype = attention->query.dtype();
  const Value shares = after_narrowing(softmax.output(), dtype);
  const Value guarded = after_nan_guard(shares);
  const Value zeroed = after_hiding_again(shares, attention->hiding);
  const Value weights = after_narrowing(guarded ? guarded : zeroed ? zeroed : shares, dtype);
  const Node product = only_read_by(weights, "MatMul");
  if (!product || product.input(0) != weights) {
    return std::nullopt;
  }

  const Value value = product.input(1);
  attention->value = value.dtype() == dtype ? value : before_widening(value);
  if (attention->value.dtype() != dtype || !mask_fits_type(attention->mask, dtype)) {
    return std::nullopt;
  }
  attention->result = product.output();
  attention->zero_nan_rows = static_cast<bool>(guarded);
  attention->zero_hidden_weights = static_cast<bool>(zeroed);
  return attention;
}

void fuse_spelled_attention(const Target& target, Node softmax, Patch& patch) {
  if (const auto attention = match_spelled_attention(softmax)) {
    replace_headwise_attention(target, *attention, patch);
  }
}

void fuse_standard_attention(const Target& target, Node node, Patch& patch) {
  const auto param = node.param<AttentionParam>();
  const Value query = node.input(AttentionParam::kQuery);
  const Value key = node.input(AttentionParam::kKey);
  const Value value = node.input(AttentionParam::kValue);
  const HeadSizes<Dim> sizes = head_sizes(query.shape(), param.q_num_heads);
  const auto head_size = sizes.head_size.number();
  if (!head_size || !is_plain_attention(node, param)) {
    return;
  }

  const float scale = param.scale.value_or(1 / std::sqrt(static_cast<float>(*head_size)));
  const Value mask = additive_mask(patch, node.input(AttentionParam::kMask), query.dtype());

  if (query.rank() == 4) {
    replace_headwise_attention(target,
                               {.query = query,
                                .key = key,
                                .value = value,
                                .result = node.output(),
                                .mask = mask,
                                .scale = scale,
                                .zero_masked_rows = static_cast<bool>(mask)},
                               patch);
  } else if (param.q_num_heads == param.kv_num_heads && value.dim(-1).is(query.dim(-1))) {
    const Node fused =
        patch.add_node(target.op(kFusedAttention),
                       {query, key, value, compact_mask(patch, mask, query.dtype(), true)},
                       FusedAttentionParam{.heads = *param.q_num_heads,
                                           .head_size = *head_size,
                                           .scale = scale,
                                           .zero_masked_rows = static_cast<bool>(mask)});
    patch.replace(node.output(), fused.output());
  }
}

}  // namespace mini_infer::fusion
