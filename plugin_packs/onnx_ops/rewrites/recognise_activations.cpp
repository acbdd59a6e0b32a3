// Recognises GELU, SiLU and HardSwish where they are spelled out.
#include <numbers>

#include "plugin_packs/common/onnx/elementwise.h"
#include "plugin_packs/common/onnx/patterns.h"

namespace mini_infer::onnx_ops {
namespace {

// Coefficients, from that of x^0 to that of x^3.
using Cubic = std::array<double, 4>;

constexpr int kDeepestPolynomial = 5;

constexpr double kSqrtTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr Cubic kErfArgument = {0, 1 / std::numbers::sqrt2, 0, 0};
constexpr Cubic kTanhArgument = {0, kSqrtTwoOverPi, 0, kSqrtTwoOverPi * 0.044715};

// Whether a model's number is the exact one, as nearly as its type and its author wrote it.
bool is_close(double number, double exact, DataType dtype) {
  const double tolerance = dtype == DataType::kBFloat16  ? 1e-2
                           : dtype == DataType::kFloat16 ? 2e-3
                           : dtype == DataType::kFloat32 ? 1e-5
                                                         : 0;
  return std::abs(number - exact) <= tolerance * std::abs(exact);
}

std::optional<Cubic> multiply(const Cubic& a, const Cubic& b) {
  Cubic result{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (i + j < result.size()) {
        result[i + j] += a[i] * b[j];
      } else if (a[i] != 0 && b[j] != 0) {
        return std::nullopt;
      }
    }
  }
  return result;
}

// The value as a polynomial in x, however its sums and products are ordered.
std::optional<Cubic> polynomial(Value value, Value x, int depth = kDeepestPolynomial) {
  if (value == x) {
    return Cubic{0, 1, 0, 0};
  }
  if (const auto number = scalar(value)) {
    return Cubic{*number, 0, 0, 0};
  }
  const Node node = value.producer();
  if (depth == 0 || !(node.is("Add") || node.is("Mul") || node.is("Div") || node.is("Pow"))) {
    return std::nullopt;
  }
  const auto a = polynomial(node.input(0), x, depth - 1);
  const auto b = polynomial(node.input(1), x, depth - 1);
  if (!a || !b) {
    return std::nullopt;
  }

  if (node.is("Add")) {
    Cubic sum{};
    std::transform(a->begin(), a->end(), b->begin(), sum.begin(), std::plus<>());
    return sum;
  }
  if (node.is("Mul")) {
    return multiply(*a, *b);
  }
  const auto number = scalar(node.input(1));
  if (node.is("Div")) {
    return number ? multiply(*a, {1.0 / *number, 0, 0, 0}) : std::nullopt;
  }
  const auto square = multiply(*a, *a);
  if (square && number == 3) {
    return multiply(*square, *a);
  }
  return number == 2 ? square : std::nullopt;
}

bool is_polynomial(Value value, Value x, const Cubic& expected) {
  const auto found = polynomial(value, x);
  return found && std::equal(found->begin(), found->end(), expected.begin(),
                             [&](double a, double b) { return is_close(a, b, x.dtype()); });
}

// Every reading of the value as factor * x * gate, with the factor in any of its three places.
std::vector<std::array<Value, 2>> gated_products(Value value, double factor) {
  const auto without_factor = [&](Value scaled) {
    const WithScalar split = split_factor(scaled);
    return is_close(split.number, factor, value.dtype()) ? split.operand : Value();
  };

  std::vector<std::array<Value, 2>> readings = both_orders(made_by(without_factor(value), "Mul"));
  for (const auto& [x, gate] : both_orders(made_by(value, "Mul"))) {
    if (const Value plain = without_factor(x)) {
      readings.push_back({plain, gate});
    }
    if (const Value plain = without_factor(gate)) {
      readings.push_back({x, plain});
    }
  }
  return readings;
}

// x * (1 + erf(x / sqrt(2))) / 2, or its approximation with tanh.
void recognise_gelu(Node node, Patch& patch) {
  for (const auto& [x, gate] : gated_products(node.output(), 0.5)) {
    const WithScalar sum = split_scalar(made_by(gate, "Add"));
    const Node curve = sum.operand.producer();
    const bool uses_tanh = curve.is("Tanh");

    if (sum.number == 1 && (uses_tanh || curve.is("Erf")) &&
        is_polynomial(curve.input(0), x, uses_tanh ? kTanhArgument : kErfArgument)) {
      const GeluParam param{uses_tanh ? "tanh" : "none"};
      patch.replace(node.output(), patch.add_node({"", "Gelu", 20}, {x}, param).output());
      return;
    }
  }
}

// x * sigmoid(alpha * x), which is SiLU where alpha is 1.
void recognise_swish(Node node, Patch& patch) {
  for (const auto& [x, gate] : both_orders(node)) {
    const Node sigmoid = made_by(gate, "Sigmoid");
    if (!sigmoid) {
      continue;
    }
    const Value argument = sigmoid.input(0);
    const WithScalar scaled = argument == x ? WithScalar{x, 1} : split_factor(argument);
    if (scaled.operand == x && (argument == x || x.dtype() != DataType::kFloat64)) {
      const AlphaParam param{scaled.number};
      patch.replace(node.output(), patch.add_node({"", "Swish", 24}, {x}, param).output());
      return;
    }
  }
}

// The input of x * HardSigmoid(x), or of x * Clip(x + 3, 0, 6) / 6.
Value hard_swish_input(Value result) {
  for (const auto& [x, gate] : both_orders(made_by(result, "Mul"))) {
    const Node sigmoid = made_by(gate, "HardSigmoid");
    if (sigmoid && sigmoid.input(0) == x) {
      const auto param = sigmoid.param<HardSigmoidParam>();
      if (is_close(param.alpha, 1.0 / 6, DataType::kFloat32) && param.beta == 0.5F) {
        return x;
      }
    }
  }
  for (const auto& [x, gate] : gated_products(result, 1.0 / 6)) {
    const Node clip = made_by(gate, "Clip");
    const auto bounds = clip ? constant_clip_bounds(clip) : std::nullopt;
    if (bounds && bounds->low == 0 && bounds->high == 6 &&
        is_polynomial(clip.input(0), x, {3, 1, 0, 0})) {
      return x;
    }
  }
  return {};
}

void recognise_hard_swish(Node node, Patch& patch) {
  if (const Value x = hard_swish_input(node.output())) {
    patch.replace(node.output(), patch.add_node({"", "HardSwish", 14}, {x}).output());
  }
}

REGISTER_REWRITE(recognise_gelu, "", "Mul").phase(MI_PHASE_RECOGNISE);
REGISTER_REWRITE(recognise_gelu, "", "Div").phase(MI_PHASE_RECOGNISE);
REGISTER_REWRITE(recognise_swish, "", "Mul").phase(MI_PHASE_RECOGNISE);
REGISTER_REWRITE(recognise_hard_swish, "", "Mul").phase(MI_PHASE_RECOGNISE);
REGISTER_REWRITE(recognise_hard_swish, "", "Div").phase(MI_PHASE_RECOGNISE);

}  // namespace
}  // namespace mini_infer::onnx_ops
