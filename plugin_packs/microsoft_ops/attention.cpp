// Attention and QAttention, which project their input themselves, and MultiHeadAttention.
#include "plugin_packs/microsoft_ops/heads.h"
#include "plugin_packs/microsoft_ops/quantized.h"

namespace mini_infer::microsoft_ops {
namespace {

// The cache is [2, batch, heads, length, head size]: the keys, then the values.
struct SelfAttentionParam : HeadsParam {
  enum Input { kData, kWeights, kBias, kPadding, kPast, kScoreBias };
  enum QuantizedInput {
    kScaleOfData = 3,
    kScaleOfWeights,
    kQuantizedPadding,
    kZeroPointOfData,
    kZeroPointOfWeights,
    kQuantizedPast
  };
  enum Output { kResult, kPresent };

  Integers widths;  // Of the queries, the keys and the values.
  bool rotates = false;
  int64_t rotated_size = 0;
  bool shares_cache = false;

  void fields(Fields& field) {
    HeadsParam::fields(field);
    field("qkv_hidden_sizes", widths);
    field("do_rotary", rotates);
    field("rotary_embedding_dim", rotated_size);
    field("past_present_share_buffer", shares_cache);
  }

  Shape projection_widths(Node node) const {
    return widths.empty() ? Shape(3, node.input(kWeights).dim(1) / 3)
                          : Shape(widths.begin(), widths.end());
  }
};

bool is_quantized_attention(Node node) {
  return node.is("QAttention", kDomain);
}

int past_input(Node node) {
  return is_quantized_attention(node) ? int{SelfAttentionParam::kQuantizedPast}
                                      : int{SelfAttentionParam::kPast};
}

void infer_self_attention(ShapeContext& node, const SelfAttentionParam& param) {
  using enum SelfAttentionParam::Input;
  refuse_if(param.rotates, "do_rotary");
  refuse_if(param.shares_cache, "past_present_share_buffer");
  require_rank(node, kData, 3);
  require_rank(node, kWeights, 2);
  require_rank(node, past_input(node), 5);
  require(param.widths.empty() || param.widths.size() == 3, "qkv_hidden_sizes needs 3 entries");

  const Shape widths = param.projection_widths(node);
  node.require(widths[0] + widths[1] + widths[2] == node.input(kWeights).dim(1),
               "the weights must have a column for each element of a query, a key and a value");
  node.require(widths[0] == widths[1], "queries and keys must be equally wide");
  param.head_size(node, widths[2]);

  const Value x = node.input(kData);
  const Value past = node.input(past_input(node));
  const DataType dtype = is_quantized_attention(node)
                             ? node.input(SelfAttentionParam::kScaleOfData).dtype()
                             : x.dtype();
  const Dim keys = past ? past.dim(3) + x.dim(1) : x.dim(1);
  node.set_output(SelfAttentionParam::kResult, dtype, {x.dim(0), x.dim(1), widths[2]});
  node.set_output(SelfAttentionParam::kPresent, dtype,
                  {2, x.dim(0), param.heads, keys, param.head_size(node, widths[1])});
}

Value project(Node node, Builder& build) {
  using enum SelfAttentionParam::Input;
  using enum SelfAttentionParam::QuantizedInput;
  if (!is_quantized_attention(node)) {
    const Value product = build.op("MatMul", {node.input(kData), node.input(kWeights)});
    return build.add(product, node.input(kBias));
  }

  const Quantized x{node.input(kData), node.input(kScaleOfData), node.input(kZeroPointOfData)};
  const Quantized weights{node.input(kWeights), node.input(kScaleOfWeights),
                          node.input(kZeroPointOfWeights)};
  return build.cast(scaled_product(build, x, weights, node.input(kBias)), node.output().dtype());
}

void translate_self_attention(Node node, Builder& build) {
  const auto param = node.param<SelfAttentionParam>();
  const Value projected = project(node, build);
  const Shape widths = param.projection_widths(node);
  const auto part = [&](Dim first, Dim width) {
    return split_heads(build, build.slice(projected, 2, first, width), param.heads);
  };

  AttentionOperands operands{.query = part(0, widths[0]),
                             .keys = part(widths[0], widths[1]),
                             .values = part(widths[0] + widths[1], widths[2])};
  if (is_quantized_attention(node)) {
    operands.padding = node.input(SelfAttentionParam::kQuantizedPadding);
  } else {
    operands.padding = node.input(SelfAttentionParam::kPadding);
    operands.bias = node.input(SelfAttentionParam::kScoreBias);
  }

  if (const Value past = node.input(past_input(node))) {
    const auto extend = [&](int half, Value added) {
      return build.concat({build.op("Gather", {past, build.integer(half)}), added}, 2);
    };
    operands.past_length = past.dim(3);
    operands.keys = extend(0, operands.keys);
    operands.values = extend(1, operands.values);
  }

  build.replace(node.output(), attend(build, param, operands).result);
  if (const Value present = node.output(SelfAttentionParam::kPresent)) {
    build.replace(present, build.concat({operands.keys, operands.values}, 0));
  }
}

// The queries may hold the keys and values too, as [batch, length, heads, 3, head size], and the
// keys may hold the values likewise. Keys and values of rank 4 are in heads already.
struct MultiHeadParam : HeadsParam {
  enum Input {
    kQuery,
    kKey,
    kValue,
    kBias,
    kPadding,
    kScoreBias,
    kPastKey,
    kPastValue,
    kPastLength,
    kBeams
  };
  enum Output { kResult, kPresentKey, kPresentValue, kScores };
};

// Where the queries, the keys or the values are: an input, and a place in it if it is packed.
struct Source {
  Value tensor;
  int place = 0;

  static Source of(Node node, int input) {
    const int holder = node.input(input) ? input : node.input(input - 1) ? input - 1 : input - 2;
    const Value tensor = node.input(holder);
    require(tensor.rank() == 5 || (holder == input && (tensor.rank() == 3 || tensor.rank() == 4)),
            "'", tensor.name(), "' has rank ", tensor.rank(),
            ", which does not fit the other inputs");
    return {tensor, input - holder};
  }

  Dim length() const { return tensor.dim(tensor.rank() == 4 ? 2 : 1); }
  Dim width(int64_t heads) const { return tensor.dim(-1) * (tensor.rank() == 3 ? 1 : heads); }
};

void infer_multi_head(ShapeContext& node, const MultiHeadParam& param) {
  using enum MultiHeadParam::Input;
  using enum MultiHeadParam::Output;
  refuse_if(node.input(kPastLength) || node.input(kBeams), "a shared cache buffer");
  require_type(node, kQuery, TypeClass::kFloat);
  require_rank(node, kPastKey, 4);
  require(static_cast<bool>(node.input(kPastKey)) == static_cast<bool>(node.input(kPastValue)),
          "past_key and past_value must be given together");

  const Source query = Source::of(node, kQuery);
  const Source key = Source::of(node, kKey);
  const Dim key_width = key.width(param.heads);
  const Dim value_width = Source::of(node, kValue).width(param.heads);
  require_vector(node, kBias, query.width(param.heads) + key_width + value_width,
                 "element of a query, a key and a value");

  const DataType dtype = query.tensor.dtype();
  const Dim batch = query.tensor.dim(0);
  const Dim keys = node.input(kPastKey) ? node.input(kPastKey).dim(2) + key.length() : key.length();
  node.set_output(kResult, dtype, {batch, query.length(), value_width});
  node.set_output(kPresentKey, dtype, {batch, param.heads, keys, param.head_size(node, key_width)});
  node.set_output(kPresentValue, dtype,
                  {batch, param.heads, keys, param.head_size(node, value_width)});
  node.set_output(kScores, dtype, {batch, param.heads, query.length(), keys});
}

// The queries, the keys or the values, with their part of the bias.
Value read_heads(Node node, Builder& build, int input, int64_t heads) {
  const Source source = Source::of(node, input);
  Value x = source.tensor;
  if (x.rank() == 4) {
    return x;
  }

  const Dim width = source.width(heads);
  if (x.rank() == 5) {
    x = build.reshape(build.slice(x, 3, source.place, 1), {x.dim(0), x.dim(1), width});
  }
  if (const Value bias = node.input(MultiHeadParam::kBias)) {
    const Dim first = input * Source::of(node, MultiHeadParam::kQuery).width(heads);
    x = build.add(x, build.slice(bias, 0, first, width));
  }
  return split_heads(build, x, heads);
}

void translate_multi_head(Node node, Builder& build) {
  using enum MultiHeadParam::Input;
  using enum MultiHeadParam::Output;
  const auto param = node.param<MultiHeadParam>();
  AttentionOperands operands{.query = read_heads(node, build, kQuery, param.heads),
                             .keys = read_heads(node, build, kKey, param.heads),
                             .values = read_heads(node, build, kValue, param.heads),
                             .padding = node.input(kPadding),
                             .bias = node.input(kScoreBias)};

  if (const Value past = node.input(kPastKey)) {
    operands.past_length = past.dim(2);
    operands.keys = build.concat({past, operands.keys}, 2);
    operands.values = build.concat({node.input(kPastValue), operands.values}, 2);
  }

  const AttentionResults results = attend(build, param, operands);
  build.replace(node.output(kResult), results.result);
  build.replace(node.output(kPresentKey), operands.keys);
  build.replace(node.output(kPresentValue), operands.values);
  build.replace(node.output(kScores), results.scores);
}

REGISTER_OPERATOR("Attention", infer_self_attention, translate_self_attention)
    .inputs(2, 7)
    .outputs(1, 2);
REGISTER_OPERATOR("QAttention", infer_self_attention, translate_self_attention)
    .inputs(5, 9)
    .outputs(1, 2);
REGISTER_OPERATOR("MultiHeadAttention", infer_multi_head, translate_multi_head)
    .inputs(1, 10)
    .outputs(1, 4);

}  // namespace
}  // namespace mini_infer::microsoft_ops
