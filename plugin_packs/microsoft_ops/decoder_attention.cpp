// GroupQueryAttention and RotaryEmbedding.
#include "plugin_packs/common/onnx/attention.h"
#include "plugin_packs/common/onnx/grouped_attention.h"
#include "plugin_packs/common/onnx/normalization.h"
#include "plugin_packs/microsoft_ops/translation.h"

namespace mini_infer::microsoft_ops {
namespace {

struct RotaryParam {
  enum Input { kData, kPositions, kCosines, kSines };

  bool interleaved = false;
  int64_t heads = 0;
  int64_t rotated_size = 0;
  bool is_ragged = false;
  float unused_scale = 1;

  void fields(Fields& field) {
    field("interleaved", interleaved);
    field("num_heads", heads);
    field("rotary_embedding_dim", rotated_size);
    field("is_packed_batching", is_ragged);
    field("scale", unused_scale);
  }
};

void infer_rotary(ShapeContext& node, const RotaryParam& param) {
  refuse_if(param.is_ragged, "is_packed_batching");
  require_rank(node, RotaryParam::kData, 3, 4);
  require_rank(node, RotaryParam::kPositions, 0, 2);
  require_rank(node, RotaryParam::kCosines, 2);
  infer_like_first_input(node);
}

// [sequences, length], counting on from each sequence's first.
Value positions_from(Builder& build, Value firsts, Dim length) {
  const Value column = build.reshape(firsts, {product(firsts.shape()), 1});
  return build.op("Add", {build.cast(column, DataType::kInt64), build.range(length)});
}

int64_t fixed_size(Dim size, const char* what) {
  const auto number = size.number();
  require(number && *number > 0, what, " must be fixed and positive");
  return *number;
}

void translate_rotary(Node node, Builder& build) {
  using enum RotaryParam::Input;
  const auto param = node.param<RotaryParam>();
  const Value x = node.input(kData);
  const Dim length = x.dim(x.rank() == 4 ? 2 : 1);

  // Without rotary_embedding_dim, the tables tell a head's size.
  const int64_t pairs = param.rotated_size > 0
                            ? param.rotated_size / 2
                            : fixed_size(node.input(kCosines).dim(1), "the width of cos_cache");
  RotaryEmbeddingParam standard{.interleaved = param.interleaved,
                                .rotary_embedding_dim = 2 * pairs};
  if (x.rank() == 3) {
    standard.num_heads = param.rotated_size > 0
                             ? param.heads
                             : fixed_size(x.dim(2), "the input's width") / (2 * pairs);
  }

  const Value given = node.input(kPositions);
  const Value positions = given.rank() == 2 ? given : positions_from(build, given, length);
  const auto table = [&](int input) { return build.slice(node.input(input), 1, 0, pairs); };
  build.replace(node.output(), build.op("RotaryEmbedding",
                                        {x, table(kCosines), table(kSines), positions}, standard));
}

// Without keys and values, the first input holds them after the queries.
struct GroupQueryParam {
  enum Input {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastPositions,
    kLongest,
    kCosines,
    kSines,
    kPositions,
    kBias,
    kSinks,
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm,
    kQueryLengths
  };
  enum Output { kResult, kPresentKey, kPresentValue, kScores };

  int64_t heads = 1;
  int64_t key_heads = 1;
  float scale = 0;  // 0 stands for 1 / sqrt(head size).
  float soft_cap = 0;
  int64_t window = -1;
  bool is_causal = true;
  bool rotates = false;
  bool interleaved = false;
  int64_t smooth_softmax = -1;  // 1 is a sink of 0.
  float norm_epsilon = 1e-6F;
  std::optional<float> query_epsilon;
  std::optional<float> key_epsilon;

  bool evicts = false;
  int64_t scores_output = 0;
  int64_t cache_bits = 0;
  std::string key_quantization = "NONE";
  std::string value_quantization = "NONE";

  void fields(Fields& field) {
    field.required("num_heads", heads);
    field.required("kv_num_heads", key_heads);
    field("scale", scale);
    field("softcap", soft_cap);
    field("local_window_size", window);
    field("causal", is_causal);
    field("do_rotary", rotates);
    field("rotary_interleaved", interleaved);
    field("smooth_softmax", smooth_softmax);
    field("qk_norm_epsilon", norm_epsilon);
    field("q_norm_epsilon", query_epsilon);
    field("k_norm_epsilon", key_epsilon);
    field("sliding_window_cache", evicts);
    field("qk_output", scores_output);
    field("kv_cache_bit_width", cache_bits);
    field("k_quant_type", key_quantization);
    field("v_quant_type", value_quantization);
  }

  Dim heads_in_first_input(Node node) const {
    return node.input(kKey) ? Dim(heads) : Dim(heads) + 2 * Dim(key_heads);
  }
};

void check_group_query(const ShapeContext& node, const GroupQueryParam& param) {
  using enum GroupQueryParam::Input;
  refuse_if(param.evicts, "sliding_window_cache");
  refuse_if(param.scores_output != 0 || node.output(GroupQueryParam::kScores), "qk_output");
  refuse_if(param.key_quantization != "NONE" || param.value_quantization != "NONE",
            "a quantised cache");
  require(param.heads > 0 && param.key_heads > 0 && param.heads % param.key_heads == 0,
          "num_heads must be a positive multiple of kv_num_heads");
  require(param.window < 0 || (param.window > 0 && param.is_causal),
          "local_window_size must be -1, or positive with causal attention");

  require_inputs(node, {kLastPositions, kLongest});
  if (param.rotates) {
    require_inputs(node, {kCosines, kSines});
  }
  for (const int first : {kKey, kPastKey}) {
    require(static_cast<bool>(node.input(first)) == static_cast<bool>(node.input(first + 1)),
            "keys and values must be given together");
  }

  require_type(node, kQuery, TypeClass::kFloat);
  require_rank(node, kQuery, 3);
  require_rank(node, kPastKey, 4);
  require_rank(node, kCosines, 2);
  require_scalar(node, kLongest);
  node.require(node.input(kQuery).dim(2) % param.heads_in_first_input(node) == 0,
               "the queries' width must be a multiple of the number of heads");
}

// A cache that is longer than every sequence is a buffer, and keeps its size.
void infer_group_query(ShapeContext& node, const GroupQueryParam& param) {
  using enum GroupQueryParam::Input;
  check_group_query(node, param);

  const Value query = node.input(kQuery);
  const Value past = node.input(kPastKey);
  const Dim head_size = query.dim(2) / param.heads_in_first_input(node);
  const auto longest = node.integer_contents(kLongest);
  const Dim room = longest ? max(longest->front(), past ? past.dim(2) : 0) : node.late_dim();

  const Shape cache = {query.dim(0), param.key_heads, room, head_size};
  node.set_output(0, query.dtype(), {query.dim(0), query.dim(1), param.heads * head_size});
  node.set_output(GroupQueryParam::kPresentKey, query.dtype(), cache);
  node.set_output(GroupQueryParam::kPresentValue, query.dtype(), cache);
}

class GroupQueryTranslation {
 public:
  using enum GroupQueryParam::Input;

  GroupQueryTranslation(Node node, Builder& build)
      : node_(node),
        build_(build),
        param_(node.param<GroupQueryParam>()),
        batch_(node.input(kQuery).dim(0)),
        length_(node.input(kQuery).dim(1)),
        head_size_(fixed_size(node.output().dim(2) / param_.heads, "a head's size")) {
    // A first prompt may be padded on the right, and is then longer than its sequence.
    const Value counts = node.input(kQueryLengths)
                             ? for_each_sequence(kQueryLengths)
                             : build.cast(build.integer(length_), DataType::kInt32);
    ends_ = build.op("Add", for_each_sequence(kLastPositions), 1);
    starts_ = build.op("Max", build.op("Sub", {ends_, counts}), 0);

    positions_ = node_.input(kPositions);
    if (param_.rotates && !positions_) {
      positions_ = positions_from(build, starts_, length_);
    }
  }

  void translate() {
    const float query_epsilon = param_.query_epsilon.value_or(param_.norm_epsilon);
    const float key_epsilon = param_.key_epsilon.value_or(param_.norm_epsilon);
    const Value query = rotate(normalize(operand(kQuery), kQueryNorm, query_epsilon));
    const Value key = rotate(normalize(operand(kKey), kKeyNorm, key_epsilon));
    const Value keys = append(key, kPastKey, room());
    const Value values = append(operand(kValue), kPastValue, build_.integer(keys.dim(2)));

    const float usual_scale = 1 / std::sqrt(static_cast<float>(head_size_));
    const GroupedAttentionParam attention{.scale = param_.scale != 0 ? param_.scale : usual_scale,
                                          .is_causal = param_.is_causal,
                                          .window = param_.window,
                                          .soft_cap = param_.soft_cap};
    const std::vector inputs = {query, keys, values, starts_, ends_, node_.input(kBias), sinks()};

    build_.replace(node_.output(),
                   build_.patch().add_node(kGroupedAttention, inputs, attention).output());
    build_.replace(node_.output(GroupQueryParam::kPresentKey), keys);
    build_.replace(node_.output(GroupQueryParam::kPresentValue), values);
  }

 private:
  Value for_each_sequence(int input) {
    return build_.cast(build_.reshape(node_.input(input), {batch_}), DataType::kInt32);
  }

  Value operand(int input) {
    const Dim query_width = param_.heads * Dim(head_size_);
    const Dim key_width = param_.key_heads * Dim(head_size_);
    const Dim width = input == kQuery ? query_width : key_width;
    if (node_.input(kKey)) {
      return build_.reshape(node_.input(input), {batch_, length_, width});
    }
    const Dim first = input == kQuery ? 0 : query_width + (input - kKey) * key_width;
    return build_.slice(node_.input(kQuery), 2, first, width);
  }

  Value normalize(Value x, int weights, float epsilon) {
    if (!node_.input(weights)) {
      return x;
    }
    const Value heads = build_.reshape(x, {batch_, length_, x.dim(2) / head_size_, head_size_});
    const LayerNormParam norm{.epsilon = epsilon};
    return build_.reshape(build_.op("RMSNormalization", {heads, node_.input(weights)}, norm),
                          x.shape());
  }

  Value rotate(Value x) {
    if (!param_.rotates) {
      return x;
    }
    const Value cosines = node_.input(kCosines);
    const RotaryEmbeddingParam rotary{
        .interleaved = param_.interleaved,
        .num_heads = fixed_size(x.dim(2), "the width") / head_size_,
        .rotary_embedding_dim = 2 * fixed_size(cosines.dim(1), "the width of cos_cache")};
    return build_.op("RotaryEmbedding", {x, cosines, node_.input(kSines), positions_}, rotary);
  }

  Value room() {
    const Value longest = build_.cast(build_.reshape(node_.input(kLongest), {}), DataType::kInt64);
    const Value past = node_.input(kPastKey);
    return past ? build_.op("Max", {longest, build_.integer(past.dim(2))}) : longest;
  }

  Value append(Value entries, int past, Value room) {
    const std::vector inputs = {entries, starts_, room, node_.input(past)};
    return build_.patch()
        .add_node(kAppendToCache, inputs, AppendToCacheParam{param_.key_heads})
        .output();
  }

  Value sinks() {
    if (node_.input(kSinks) || param_.smooth_softmax != 1) {
      return node_.input(kSinks);
    }
    return build_.expand(build_.like(node_.output(), 0), {param_.heads});
  }

  Node node_;
  Builder& build_;
  GroupQueryParam param_;
  Dim batch_;
  Dim length_;
  int64_t head_size_;
  Value starts_;
  Value ends_;
  Value positions_;
};

void translate_group_query(Node node, Builder& build) {
  GroupQueryTranslation(node, build).translate();
}

REGISTER_OPERATOR("RotaryEmbedding", infer_rotary, translate_rotary).inputs(4);
REGISTER_OPERATOR("GroupQueryAttention", infer_group_query, translate_group_query)
    .inputs(1, 17)
    .outputs(1, 4);

}  // namespace
}  // namespace mini_infer::microsoft_ops
