// Attention and RotaryEmbedding, in the forms that no fused kernel takes.
#include "plugin_packs/common/onnx/attention.h"

#include <cmath>

#include "mini_infer/sdk/builder.h"

namespace mini_infer::onnx_ops {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

// [batch, heads, length, head_size], from either form.
Value split_heads(Builder& build, Value x, std::optional<int64_t> heads) {
  if (x.rank() == 4) {
    return x;
  }
  const HeadSizes<Dim> sizes = head_sizes(x.shape(), heads);
  return build.transpose(
      build.reshape(x, {sizes.batch, sizes.length, sizes.heads, sizes.head_size}), {0, 2, 1, 3});
}

class AttentionWriter {
 public:
  using enum AttentionParam::Input;
  using enum AttentionParam::Output;

  AttentionWriter(Node node, Builder& build)
      : node_(node), param_(node.param<AttentionParam>()), build_(build) {}

  void write() {
    const Value query = build_.widen(split_heads(build_, node_.input(kQuery), param_.q_num_heads));
    const Value keys = build_.widen(extend_cache(kKey, kPastKey, kPresentKey));
    const Value values =
        build_.cast(extend_cache(kValue, kPastValue, kPresentValue), query.dtype());

    // The scores at each of the stages that qk_matmul_output_mode can ask for.
    std::array<Value, 4> stages;
    stages[0] =
        grouped_product(build_.op("Mul", {query, scale(query)}), build_.swap_last_axes(keys));
    stages[1] = soft_cap(stages[0]);
    const Value bias = bias_of(stages[1]);
    stages[2] =
        bias ? build_.reshape(build_.op("Add", {stages[1], bias}), stages[1].shape()) : stages[1];
    stages[3] = weights_of(stages[2], bias);
    build_.replace(node_.output(kScores), stages.at(param_.qk_matmul_output_mode));

    const Value result = grouped_product(stages[3], values);
    build_.replace(node_.output(kResult), node_.input(kQuery).rank() == 4
                                              ? result
                                              : build_.transpose(result, {0, 2, 1, 3}));
  }

 private:
  Value extend_cache(int input, int past, int present) {
    Value all = split_heads(build_, node_.input(input), param_.kv_num_heads);
    if (node_.input(past)) {
      all = build_.concat({node_.input(past), all}, 2);
    }
    build_.replace(node_.output(present), all);
    return all;
  }

  Value scale(Value query) {
    if (param_.scale) {
      return build_.like(query, *param_.scale);
    }
    const Value head_size = build_.cast(build_.integer(query.dim(3)), query.dtype());
    return build_.op("Reciprocal", {build_.op("Sqrt", {head_size})});
  }

  // The heads of `a` that share a head of `b` are one taller matrix.
  Value grouped_product(Value a, Value b) {
    const Value tall =
        build_.reshape(a, {a.dim(0), b.dim(1), a.dim(1) / b.dim(1) * a.dim(2), a.dim(3)});
    return build_.reshape(build_.op("MatMul", {tall, b}), {a.dim(0), a.dim(1), a.dim(2), b.dim(3)});
  }

  Value soft_cap(Value scores) {
    if (param_.softcap <= 0) {
      return scores;
    }
    return build_.op("Mul", build_.op("Tanh", {build_.op("Div", scores, param_.softcap)}),
                     param_.softcap);
  }

  // The conditions under which a query sees a key, from their positions.
  std::vector<Value> position_rules(Dim queries, Dim keys) {
    const Value key = build_.range(keys);
    std::vector<Value> rules;

    const Value past = node_.input(kPastKey);
    Value first_query = build_.integer(past ? past.dim(2) : 0);
    if (const Value given = node_.input(kKeyLengths)) {
      const Value lengths =
          build_.reshape(build_.cast(given, DataType::kInt64), {given.dim(0), 1, 1, 1});
      rules.push_back(build_.op("Less", {key, lengths}));
      first_query = past ? first_query : build_.op("Sub", {lengths, build_.integer(queries)});
    }

    const Value query = build_.op("Add", {build_.range(queries, 1), first_query});
    const auto moved = [&](int64_t distance) {
      return build_.op(
          "Add", {query, build_.integer(clamp_size<int64_t>(distance, -INT32_MAX, INT32_MAX))});
    };
    if (param_.is_causal || param_.right_window_size >= 0) {
      rules.push_back(
          build_.op("LessOrEqual", {key, moved(param_.is_causal ? 0 : param_.right_window_size)}));
    }
    if (param_.left_window_size >= 0) {
      rules.push_back(build_.op("GreaterOrEqual", {key, moved(-param_.left_window_size)}));
    }
    return rules;
  }

  // What is added to the scores, if anything.
  Value bias_of(Value scores) {
    const Value zero = build_.like(scores, 0);
    const Value hidden = build_.like(scores, kHidden);

    Value bias;
    if (const Value mask = node_.input(kMask)) {
      bias = mask.dtype() == DataType::kBool ? build_.op("Where", {mask, zero, hidden})
                                             : build_.cast(mask, scores.dtype());
      bias = build_.pad(bias, -1, 0, scores.dim(3) - mask.dim(-1), kHidden);
    }
    for (const Value sees : position_rules(scores.dim(2), scores.dim(3))) {
      bias = build_.op("Where", {sees, bias ? bias : zero, hidden});
    }
    return bias;
  }

  // A query that sees no key gives every one a weight of zero.
  Value weights_of(Value scores, Value bias) {
    const Value weights = build_.op("Softmax", {scores});
    const bool sees_first_key =
        !node_.input(kMask) && !node_.input(kKeyLengths) && param_.left_window_size < 0;
    if (sees_first_key) {
      return weights;
    }
    const Value is_blind = build_.op("Equal", build_.reduce("ReduceMax", bias, {-1}), kHidden);
    return build_.reshape(build_.op("Where", {is_blind, build_.like(scores, 0), weights}),
                          scores.shape());
  }

  Node node_;
  AttentionParam param_;
  Builder& build_;
};

void decompose_attention(Node node, Builder& build) {
  AttentionWriter(node, build).write();
}

void decompose_rotary_embedding(Node node, Builder& build) {
  const auto param = node.param<RotaryEmbeddingParam>();
  const HeadSizes<Dim> sizes = head_sizes(node.input(0).shape(), param.num_heads);
  const Dim rotated = param.rotary_embedding_dim > 0 ? param.rotary_embedding_dim : sizes.head_size;
  const Dim pairs = rotated / 2;

  // The heads stay where they are, and a pair's two members get an axis of their own.
  const bool heads_first = node.input(0).rank() == 4;
  const Shape rows = heads_first ? Shape{sizes.batch, sizes.heads, sizes.length}
                                 : Shape{sizes.batch, sizes.length, sizes.heads};
  const int member_axis = param.interleaved ? 4 : 3;
  const auto in_pairs = [&](Shape shape, Dim members) {
    shape.push_back(pairs);
    shape.insert(shape.begin() + member_axis, members);
    return shape;
  };
  const auto table = [&](int input) {
    const Value given =
        node.input(3) ? build.op("Gather", {node.input(input), node.input(3)}) : node.input(input);
    const Shape shape =
        heads_first ? Shape{given.dim(0), 1, given.dim(1)} : Shape{given.dim(0), given.dim(1), 1};
    return build.reshape(given, in_pairs(shape, 1));
  };

  const Value x = build.reshape(node.input(0), {rows[0], rows[1], rows[2], sizes.head_size});
  const Value paired = build.reshape(build.slice(x, 3, 0, rotated), in_pairs(rows, 2));
  const Value real = build.slice(paired, member_axis, 0, 1);
  const Value imaginary = build.slice(paired, member_axis, 1, 1);
  const Value cosine = table(1);
  const Value sine = table(2);

  const Value turned = build.concat(
      {build.op("Sub", {build.op("Mul", {real, cosine}), build.op("Mul", {imaginary, sine})}),
       build.op("Add", {build.op("Mul", {real, sine}), build.op("Mul", {imaginary, cosine})})},
      member_axis);
  Value result = build.reshape(turned, {rows[0], rows[1], rows[2], rotated});
  if (!rotated.is(sizes.head_size)) {
    result = build.concat({result, build.slice(x, 3, rotated, sizes.head_size - rotated)}, 3);
  }
  build.replace(node.output(), result);
}

REGISTER_DECOMPOSITION(decompose_attention, "", "Attention");
REGISTER_DECOMPOSITION(decompose_rotary_embedding, "", "RotaryEmbedding");

}  // namespace
}  // namespace mini_infer::onnx_ops
