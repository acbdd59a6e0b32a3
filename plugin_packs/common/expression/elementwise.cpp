#include "plugin_packs/common/onnx/elementwise.h"
#include "plugin_packs/common/expression/operator.h"

namespace mini_infer::expression {
namespace {

using namespace onnx_ops;

// A function of the same name, whose operands are the inputs and then these fields.
int with_numbers(const Operator& op, std::initializer_list<float> numbers) {
  std::vector<int> operands;
  operands.reserve(op.node.input_count() + numbers.size());
  for (int index = 0; index < op.node.input_count(); ++index) {
    operands.push_back(op.input(index));
  }
  for (const float number : numbers) {
    operands.push_back(op.number(number));
  }
  return op.function(op.node.op_type(), operands);
}

int add_plain(const Operator& op) {
  return with_numbers(op, {});
}

int add_with_alpha(const Operator& op) {
  return with_numbers(op, {op.node.param<AlphaParam>().alpha});
}

int add_leaky_relu(const Operator& op) {
  return op.function("PRelu", {op.input(0), op.number(op.node.param<LeakyReluParam>().alpha)});
}

int add_hard_sigmoid(const Operator& op) {
  const auto param = op.node.param<HardSigmoidParam>();
  return with_numbers(op, {param.alpha, param.beta});
}

int add_selu(const Operator& op) {
  const auto param = op.node.param<SeluParam>();
  return with_numbers(op, {param.alpha, param.gamma});
}

int add_shrink(const Operator& op) {
  const auto param = op.node.param<ShrinkParam>();
  return with_numbers(op, {param.lambd, param.bias});
}

int add_is_inf(const Operator& op) {
  const auto param = op.node.param<IsInfParam>();
  return with_numbers(op, {param.detect_negative ? 1.0F : 0, param.detect_positive ? 1.0F : 0});
}

int add_gelu(const Operator& op) {
  return op.function(op.node.param<GeluParam>().uses_tanh() ? "GeluTanh" : "Gelu", {op.input(0)});
}

int add_mod(const Operator& op) {
  return op.function(op.node.param<ModParam>().fmod ? "Remainder" : "Mod",
                     {op.input(0), op.input(1)});
}

int add_bit_shift(const Operator& op) {
  return op.function(op.node.param<BitShiftParam>().leftward() ? "ShiftLeft" : "ShiftRight",
                     {op.input(0), op.input(1)});
}

int add_cast(const Operator& op) {
  return op.function("Cast", {op.input(0)});
}

int add_pow(const Operator& op) {
  const int base = op.input(0);
  const Value exponent = op.node.input(1);
  const bool is_number = exponent.is_constant() && product(exponent.shape()).is(1);
  const double power = is_number ? exponent.constant().scalar<double>() : 0;
  if (!is_float(op.output.dtype()) || (power != 2 && power != 3)) {
    return add_plain(op);
  }
  const int square = op.function("Mul", {base, base});
  return power == 2 ? square : op.function("Mul", {square, base});
}

int add_clip(const Operator& op) {
  const auto param = op.node.param<ClipParam>();
  const auto bounded = [&](int x, const char* function, int input, std::optional<float> field) {
    if (op.node.input(input)) {
      return op.function(function, {x, op.terms.reshape(op.input(input), {})});
    }
    return field ? op.function(function, {x, op.number(*field)}) : x;
  };
  return bounded(bounded(op.input(0), "AtLeast", 1, param.min), "AtMost", 2, param.max);
}

int add_variadic(const Operator& op) {
  const bool is_sum = op.node.is("Sum") || op.node.is("Mean");
  int result = op.input(0);
  for (int index = 1; index < op.node.input_count(); ++index) {
    result = op.function(is_sum ? "Add" : op.node.op_type(), {result, op.input(index)});
  }
  return op.node.is("Mean") ? op.function("Div", {result, op.number(op.node.input_count())})
                            : result;
}

}  // namespace

const Spellings& elementwise_spellings() {
  using enum Term::Range;
  static const Spellings spellings = {
      {{"Add",   "Sub",   "Mul",   "Div",       "Neg",      "Abs", "Sign", "Floor",
        "Ceil",  "Round", "Sqrt",  "Log",       "Log1p",    "Sin", "Cos",  "Asinh",
        "Acosh", "Relu",  "PRelu", "HardSwish", "Softplus", "Mish"},
       add_plain},
      {{"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "Where", "And", "Or",
        "Xor", "Not", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot"},
       add_plain},
      {{"Exp", "Expm1", "Reciprocal", "Sinh", "Cosh", "Tan"}, add_plain, kGrows},
      {{"Asin", "Acos", "Atan", "Atanh", "Erf", "Sigmoid", "Softsign", "Tanh"},
       add_plain,
       kBounded},
      {{"Celu", "Elu", "Swish", "ThresholdedRelu"}, add_with_alpha},
      {{"Sum", "Mean", "Max", "Min"}, add_variadic},
      {{"Cast", "CastLike"}, add_cast},
      {{"BitShift"}, add_bit_shift},
      {{"Clip"}, add_clip},
      {{"Gelu"}, add_gelu},
      {{"HardSigmoid"}, add_hard_sigmoid, kBounded},
      {{"IsInf"}, add_is_inf},
      {{"LeakyRelu"}, add_leaky_relu},
      {{"Mod"}, add_mod},
      {{"Pow"}, add_pow, kGrows},
      {{"Selu"}, add_selu},
      {{"Shrink"}, add_shrink}};
  return spellings;
}

}  // namespace mini_infer::expression
