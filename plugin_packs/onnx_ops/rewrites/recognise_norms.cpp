// Recognises LayerNormalization and RMSNormalization where they are spelled out.
#include "plugin_packs/common/onnx/normalization.h"
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/common/onnx/reduction.h"

namespace mini_infer::onnx_ops {
namespace {

// The mean of `input` over its axes from `first_axis` on, which it keeps.
struct TrailingMean {
  Value input;
  int first_axis = 0;
};

TrailingMean trailing_mean(Value value) {
  const Node mean = made_by(value, "ReduceMean");
  const auto reduced = mean ? known_reduced_axes(mean) : std::nullopt;
  if (!reduced || reduced->empty() || !reduced->back() || !mean.param<ReduceParam>().keepdims ||
      !std::is_sorted(reduced->begin(), reduced->end())) {
    return {};
  }
  return {mean.input(0), static_cast<int>(std::count(reduced->begin(), reduced->end(), false))};
}

// The base of a Pow with this exponent.
Value base_of(Value value, float exponent) {
  const Node power = made_by(value, "Pow");
  return power && is_scalar(power.input(1), exponent) ? power.input(0) : Value();
}

// x, from x * x.
Value under_square(Value value) {
  const Node product = made_by(value, "Mul");
  return product && product.input(0) == product.input(1) ? product.input(0) : base_of(value, 2);
}

// x, from sqrt(x).
Value under_root(Value value) {
  const Node root = made_by(value, "Sqrt");
  return root ? root.input(0) : base_of(value, 0.5F);
}

// x, from 1 / sqrt(x).
Value under_inverse_root(Value value) {
  if (const Node reciprocal = made_by(value, "Reciprocal")) {
    return under_root(reciprocal.input(0));
  }
  const Node division = made_by(value, "Div");
  return division && is_scalar(division.input(0), 1) ? under_root(division.input(1))
                                                     : base_of(value, -0.5F);
}

// x, from x - mean(x).
Value under_centering(Value value, int first_axis) {
  const Node difference = made_by(value, "Sub");
  const TrailingMean mean = difference ? trailing_mean(difference.input(1)) : TrailingMean{};
  const bool centers =
      mean.input && mean.input == difference.input(0) && mean.first_axis == first_axis;
  return centers ? mean.input : Value();
}

struct Normalization {
  Value input;
  bool centered;
  LayerNormParam param;
};

// Matches numerator / sqrt(radicand).
std::optional<Normalization> match_normalization(Value numerator, Value radicand) {
  const WithScalar sum = split_scalar(made_by(radicand, "Add"));
  const TrailingMean variance = trailing_mean(sum.operand);
  const Value deviation = under_square(variance.input);
  if (!deviation || !is_float(deviation.dtype()) || deviation.dtype() == DataType::kFloat64) {
    return std::nullopt;
  }

  const LayerNormParam param{variance.first_axis - deviation.rank(), sum.number};

  // Some models subtract the mean twice, once for each side of the fraction.
  const Value x = under_centering(numerator, variance.first_axis);
  if (x && x == under_centering(deviation, variance.first_axis)) {
    return Normalization{x, true, param};
  }
  return numerator == deviation ? std::optional(Normalization{numerator, false, param})
                                : std::nullopt;
}

// Where the only reader of `result` applies weights of this shape, returns them and moves on to it.
Value take_weights(Value& result, std::string_view op_type, const Shape& shape) {
  const Node reader = only_read_by(result, op_type);
  const Value weights = other_operand(reader, result);
  if (!weights.is_constant() || !same_shape(weights.shape(), shape)) {
    return {};
  }
  result = reader.output();
  return weights;
}

void replace_normalization(Patch& patch, const Normalization& norm, Value result) {
  const Shape whole = norm.input.shape();
  const Shape row(whole.end() + norm.param.axis, whole.end());
  const auto dims = numbers(row);
  if (!dims) {
    return;
  }

  Value scale = take_weights(result, "Mul", row);
  if (!scale) {
    scale = add_filled(patch, norm.input.dtype(), *dims, 1);
  }
  std::vector<Value> inputs = {norm.input, scale};
  if (const Value bias = norm.centered ? take_weights(result, "Add", row) : Value()) {
    inputs.push_back(bias);
  }

  const Operator op =
      norm.centered ? Operator{"", "LayerNormalization", 17} : Operator{"", "RMSNormalization", 23};
  patch.replace(result, patch.add_node(op, inputs, norm.param).output());
}

void recognise_divided_norm(Node node, Patch& patch) {
  if (const auto norm = match_normalization(node.input(0), under_root(node.input(1)))) {
    replace_normalization(patch, *norm, node.output());
  }
}

void recognise_multiplied_norm(Node node, Patch& patch) {
  for (const auto& [numerator, inverse] : both_orders(node)) {
    if (const auto norm = match_normalization(numerator, under_inverse_root(inverse))) {
      replace_normalization(patch, *norm, node.output());
      return;
    }
  }
}

// A 16-bit export casts to float32 around its norm, and applies the weights afterwards. Every norm
// has float32 statistics anyway.
void narrow_norm(Node norm, Patch& patch) {
  const Node widening = made_by(norm.input(0), "Cast");
  const Node narrowing = only_read_by(norm.output(), "Cast");
  const Value ones = norm.input(1);
  if (!widening || !narrowing || !is_16_bit_float(widening.input(0).dtype()) ||
      narrowing.output().dtype() != widening.input(0).dtype() || !ones.is_constant() ||
      norm.input(2) || !only_first_output_is_used(norm) ||
      !std::ranges::all_of(ones.constant().to_vector<float>(), [](float x) { return x == 1; })) {
    return;
  }

  const auto param = norm.param<LayerNormParam>();
  const int rank = norm.output().rank();
  const LayerNormParam from_the_end{normalize_axis(param.axis, rank) - rank, param.epsilon};
  replace_normalization(patch, {widening.input(0), norm.is("LayerNormalization"), from_the_end},
                        narrowing.output());
}

REGISTER_REWRITE(narrow_norm, "", "RMSNormalization").phase(MI_PHASE_RECOGNISE);
REGISTER_REWRITE(narrow_norm, "", "LayerNormalization").phase(MI_PHASE_RECOGNISE);
REGISTER_REWRITE(recognise_divided_norm, "", "Div").phase(MI_PHASE_RECOGNISE);
REGISTER_REWRITE(recognise_multiplied_norm, "", "Mul").phase(MI_PHASE_RECOGNISE);

}  // namespace
}  // namespace mini_infer::onnx_ops
