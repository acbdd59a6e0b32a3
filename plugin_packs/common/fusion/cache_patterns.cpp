// The ways in which a model holds a CachedAttention.
#include <span>

#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/fusion/attention_rewrites.h"
#include "plugin_packs/common/fusion/cache_draft.h"
#include "plugin_packs/common/onnx/attention.h"
#include "plugin_packs/common/onnx/patterns.h"

namespace mini_infer::fusion {
namespace {

using namespace onnx_ops;

// Undoes the Unsqueeze, Expand and Reshape that give each head of a cache to several neighbours.
Value before_sharing(Value heads) {
  const Node merge = heads.producer();
  const Node expand = is_reshape(merge) ? merge.input(0).producer() : Node();
  const Node split = is_expand(expand) ? expand.input(0).producer() : Node();
  if (!is_reshape(split) || split.input(0).rank() != 4 || expand.output().rank() != 5) {
    return heads;
  }

  const Shape own = split.input(0).shape();
  const Dim copies = expand.output().dim(2);
  const bool shares =
      same_shape(split.output().shape(), {own[0], own[1], 1, own[2], own[3]}) &&
      same_shape(expand.output().shape(), {own[0], own[1], copies, own[2], own[3]}) &&
      same_shape(heads.shape(), {own[0], own[1] * copies, own[2], own[3]});
  return shares ? split.input(0) : heads;
}

// The Concat of a past and new entries that these heads come from.
Node find_append(Value heads) {
  const Node concat = heads ? made_by(before_sharing(heads), "Concat") : Node();
  const bool appends = concat && concat.input_count() == 2 && concat.output().rank() == 4 &&
                       normalize_axis(concat.param<ConcatParam>().axis, 4) == 2 &&
                       !concat.input(0).producer() && !concat.input(0).is_constant();
  return appends ? concat : Node();
}

// Multiplies `scale` by the factors that it passes on the way.
Value before_transposing(Value keys, float& scale) {
  const auto drop_factor = [&](Value value) {
    const WithScalar factor = split_factor(value);
    if (!factor.operand || factor.operand.rank() != 4) {
      return value;
    }
    scale *= factor.number;
    return factor.operand;
  };

  const Node transpose = made_by(drop_factor(keys), "Transpose");
  const bool swaps_last_axes =
      transpose && transpose.param<TransposeParam>().permutation(4) == std::vector{0, 1, 3, 2};
  return swaps_last_axes ? drop_factor(transpose.input(0)) : Value();
}

}  // namespace

void fuse_spelled_cache(const Target& target, Node softmax, Patch& patch) {
  auto attention = match_spelled_attention(softmax);
  if (!attention || attention->hiding || attention->query.rank() != 4 ||
      attention->key.rank() != 4 || attention->value.rank() != 4) {
    return;
  }

  const Value query = attention->query;
  const Value all_keys = before_transposing(attention->key, attention->scale);
  const Node keys = find_append(all_keys);
  const Node values = find_append(attention->value);
  const auto heads = query.dim(1).number();
  const auto head_size = query.dim(3).number();
  if (!keys || !values || keys == values || !heads || !head_size ||
      !same_shape(keys.input(1).shape(), values.input(1).shape()) ||
      !same_shape(attention->result.shape(), query.shape())) {
    return;
  }

  const Value added = keys.input(1);
  if (!same_shape(added.shape(), {query.dim(0), added.dim(1), query.dim(2), query.dim(3)}) ||
      !all_keys.dim(1).is(*heads) || !attention->value.dim(1).is(*heads)) {
    return;
  }

  CacheDraft draft;
  draft.param.heads = *heads;
  draft.param.head_size = *head_size;
  draft.param.scale = attention->scale;
  draft.param.zero_nan_rows = attention->zero_nan_rows;
  draft.set_operand(kQuery, find_in_rows(patch, query, /*through_factors=*/true));
  draft.set_operand(kKey, find_in_rows(patch, added, false));
  draft.set_operand(kValue, find_in_rows(patch, values.input(1), false));
  draft.inputs[kMask] = compact_mask(patch, attention->mask, query.dtype(), true);
  draft.inputs[CacheDraft::Param::kPastKeys] = keys.input(0);
  draft.inputs[CacheDraft::Param::kPastValues] = values.input(0);

  replace_heads_by_rows(patch, attention->result,
                        draft.add(target, patch, keys.output(), values.output()));
}

void fuse_grouped_attention(const Target& target, Node attention, Patch& patch) {
  using Grouped = GroupedAttentionParam;
  using Append = AppendToCacheParam;
  using Param = CacheDraft::Param;

  const Node keys = attention.input(Grouped::kKeys).producer();
  const Node values = attention.input(Grouped::kValues).producer();
  for (const Node append : {keys, values}) {
    if (!append.is(kAppendToCache.type, kStockDomain) || !append.input(Append::kPast) ||
        append.input(Append::kStarts) != attention.input(Grouped::kStarts)) {
      return;
    }
  }
  const auto head_size = keys.output().dim(3).number();
  const auto width = attention.output().dim(2).number();
  if (keys == values || !head_size || !width) {
    return;
  }

  const auto grouped = attention.param<Grouped>();
  CacheDraft draft;
  draft.param.heads = *width / *head_size;
  draft.param.head_size = *head_size;
  draft.param.scale = grouped.scale;
  draft.param.is_causal = grouped.is_causal;
  draft.param.window = grouped.window;
  draft.param.soft_cap = grouped.soft_cap;

  draft.set_operand(kQuery, find_in_rows(patch, attention.input(Grouped::kQuery), false));
  draft.set_operand(kKey, find_in_rows(patch, keys.input(Append::kEntries), false));
  draft.set_operand(kValue, find_in_rows(patch, values.input(Append::kEntries), false));
  draft.inputs[kMask] = attention.input(Grouped::kBias);
  draft.inputs[Param::kPastKeys] = keys.input(Append::kPast);
  draft.inputs[Param::kPastValues] = values.input(Append::kPast);
  draft.inputs[Param::kStarts] = attention.input(Grouped::kStarts);
  draft.inputs[Param::kEnds] = attention.input(Grouped::kEnds);
  draft.inputs[Param::kRoom] = keys.input(Append::kRoom);
  draft.inputs[Param::kSinks] = attention.input(Grouped::kSinks);

  patch.replace(attention.output(), draft.add(target, patch, keys.output(), values.output()));
}

void take_in_rotation(const Target& target, Node attention, Patch& patch) {
  using Rotary = RotaryEmbeddingParam;
  using Param = CacheDraft::Param;

  CacheDraft draft = CacheDraft::of(attention);
  if (draft.inputs[Param::kCosines]) {
    return;
  }

  for (const int operand : {kQuery, kKey}) {
    const Node rotary = made_by(attention.input(operand), "RotaryEmbedding");
    if (!rotary || draft.param.offsets[operand] != 0) {
      return;
    }

    const auto param = rotary.param<Rotary>();
    const std::array angles = {rotary.input(Rotary::kCosines), rotary.input(Rotary::kSines),
                               rotary.input(Rotary::kPositions)};
    const std::span taken(&draft.inputs[Param::kCosines], angles.size());
    if (operand == kQuery) {
      std::ranges::copy(angles, taken.begin());
      draft.param.interleaved = param.interleaved;
    }

    const Dim head_size = head_sizes(rotary.output().shape(), param.num_heads).head_size;
    const Dim turned = param.rotary_embedding_dim > 0 ? param.rotary_embedding_dim : head_size;
    if (!std::ranges::equal(angles, taken) || param.interleaved != draft.param.interleaved ||
        !head_size.is(draft.param.head_size) || !turned.is(2 * angles[0].dim(-1))) {
      return;
    }
    draft.set_operand(operand, find_in_rows(patch, rotary.input(Rotary::kData), false));
  }
  draft.replace(target, patch, attention);
}

void pad_growing_mask(const Target& target, Node attention, Patch& patch) {
  using Param = CacheDraft::Param;
  constexpr int64_t kStep = 256;

  CacheDraft draft = CacheDraft::of(attention);
  Value& mask = draft.inputs[kMask];
  if (!mask || mask.dim(3).number() || draft.inputs[Param::kStarts] ||
      draft.param.has_padded_mask) {
    return;
  }

  Builder build(patch);
  const Dim keys = attention.output(Param::kPresentKeys).dim(2);
  if (!mask.dim(3).is(keys)) {
    mask = build.expand(mask, {mask.dim(0), mask.dim(1), mask.dim(2), keys});
  }
  mask = build.pad(mask, 3, 0, ceil_divide(keys, kStep) * kStep - keys);
  draft.param.has_padded_mask = true;
  draft.replace(target, patch, attention);
}

}  // namespace mini_infer::fusion
