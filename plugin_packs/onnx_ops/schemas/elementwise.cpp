// Arithmetic, comparisons, logic, activations and casts.
#include "plugin_packs/common/onnx/elementwise.h"

#include "plugin_packs/onnx_ops/schemas/contents.h"
#include "plugin_packs/onnx_ops/schemas/dim_arithmetic.h"

namespace mini_infer::onnx_ops {
namespace {

using enum TypeClass;
using UnaryRule = on_dims::Result (*)(Dim);
using BinaryRule = on_dims::Result (*)(Dim, Dim);

// The output's element, from the inputs' elements at the same place.
using ElementRule = std::function<on_dims::Result(const Elements&)>;

std::optional<Elements> apply_to_elements(const ShapeContext& node, const Shape& shape,
                                          const ElementRule& rule) {
  std::vector<Elements> inputs;
  for (int index = 0; index < node.input_count(); ++index) {
    std::optional<Elements> elements = broadcast_elements(node.input(index), shape);
    if (!elements) {
      return std::nullopt;
    }
    inputs.push_back(std::move(*elements));
  }

  Elements result(inputs[0].size());
  Elements operands(inputs.size());
  for (size_t i = 0; i < result.size(); ++i) {
    for (size_t input = 0; input < inputs.size(); ++input) {
      operands[input] = inputs[input][i];
    }
    try {
      const on_dims::Result element = rule(operands);
      if (!element) {
        return std::nullopt;
      }
      result[i] = *element;
    } catch (const Error&) {
      // Dims refuse to overflow, whereas the operator wraps around when it runs.
      return std::nullopt;
    }
  }
  return result;
}

void set_broadcast_output(ShapeContext& node, DataType dtype, const ElementRule& rule = nullptr) {
  Shape shape;
  for (int index = 0; index < node.input_count(); ++index) {
    shape = node.broadcast(shape, node.input(index).shape());
  }
  set_carrying_output(node, 0, dtype, shape,
                      rule ? apply_to_elements(node, shape, rule) : std::nullopt);
}

void set_output_of_unary(ShapeContext& node, DataType dtype, UnaryRule rule) {
  set_broadcast_output(node, dtype, [rule](const Elements& operands) { return rule(operands[0]); });
}

// Applies the rule from left to right over any number of inputs.
void set_output_of_fold(ShapeContext& node, DataType dtype, BinaryRule rule) {
  set_broadcast_output(node, dtype, [rule](const Elements& operands) {
    on_dims::Result result = operands[0];
    for (size_t i = 1; result && i < operands.size(); ++i) {
      result = rule(*result, operands[i]);
    }
    return result;
  });
}

template <TypeClass kTypes>
void infer_same(ShapeContext& node) {
  set_broadcast_output(node, common_type(node, kTypes));
}

template <TypeClass kTypes, UnaryRule kRule>
void infer_unary(ShapeContext& node) {
  set_output_of_unary(node, common_type(node, kTypes), kRule);
}

template <TypeClass kTypes, BinaryRule kRule>
void infer_fold(ShapeContext& node) {
  set_output_of_fold(node, common_type(node, kTypes), kRule);
}

template <TypeClass kTypes, BinaryRule kRule>
void infer_comparison(ShapeContext& node) {
  common_type(node, kTypes);
  set_output_of_fold(node, DataType::kBool, kRule);
}

void infer_float(ShapeContext& node) {
  infer_same<kFloat>(node);
}

void infer_fast_growing(ShapeContext& node) {
  node.keep_range();
  infer_float(node);
}

void infer_float_test(ShapeContext& node) {
  require_type(node, 0, kFloat);
  node.set_output(0, DataType::kBool, node.input(0).shape());
}

void infer_mul(ShapeContext& node) {
  if (node.input(0) == node.input(1)) {
    node.keep_range();
  }
  infer_fold<kNumber, on_dims::multiply>(node);
}

void infer_pow(ShapeContext& node) {
  require_type(node, 0, kNumber);
  require_type(node, 1, kNumber);
  node.keep_range();
  set_broadcast_output(node, node.input(0).dtype());
}

void infer_mod(ShapeContext& node, const ModParam& param) {
  set_output_of_fold(node, common_type(node, kNumber),
                     param.fmod ? on_dims::remainder : on_dims::modulo);
}

void infer_bit_shift(ShapeContext& node, const BitShiftParam& param) {
  param.leftward();
  infer_same<kInteger>(node);
}

void infer_gelu(ShapeContext& node, const GeluParam& param) {
  param.uses_tanh();
  infer_float(node);
}

void infer_prelu(ShapeContext& node) {
  common_type(node, kNumber);
  require_broadcasts(node, 1, node.input(0).shape());
  node.set_output(0, node.input(0));
}

void infer_clip(ShapeContext& node) {
  common_type(node, kNumber);
  require_scalar(node, 1);
  require_scalar(node, 2);

  std::optional<Elements> elements = node.input(0).elements();
  for (const int bound : {1, 2}) {
    if (!elements || !node.input(bound)) {
      continue;
    }
    const std::optional<Elements> limit = node.input(bound).elements();
    if (!limit) {
      elements.reset();
      continue;
    }
    for (Dim& element : *elements) {
      element = bound == 1 ? max(element, limit->front()) : min(element, limit->front());
    }
  }
  set_carrying_output(node, 0, node.input(0).dtype(), node.input(0).shape(),
                      node.version() >= 11 ? elements : std::nullopt);
}

void infer_where(ShapeContext& node) {
  require_type(node, 0, kBool);
  set_broadcast_output(node, common_type(node, kAny, 1), [](const Elements& operands) {
    return on_dims::select(operands[0], operands[1], operands[2]);
  });
}

void set_cast_output(ShapeContext& node, DataType to) {
  const Value input = node.input(0);
  const DataType from = input.dtype();
  if (to == DataType::kFloat32 && from != to && size_of(from) > 1 && !is_16_bit_float(from)) {
    // Positions and counts must stay exact, and large values finite.
    node.keep_range();
  }

  std::optional<Elements> elements = broadcast_elements(input, input.shape());
  if (elements && to == DataType::kBool) {
    for (Dim& element : *elements) {
      element = *on_dims::differ(element, 0);
    }
  }
  set_carrying_output(node, 0, to, input.shape(), elements);
}

void infer_cast(ShapeContext& node, const CastParam& param) {
  require(param.to.has_value(), "the field 'to' is missing");
  set_cast_output(node, type_from_code(*param.to));
}

void infer_cast_like(ShapeContext& node) {
  set_cast_output(node, node.input(1).dtype());
}

void infer_bit_cast(ShapeContext& node, const CastParam& param) {
  require(param.to.has_value(), "the field 'to' is missing");
  const DataType from = node.input(0).dtype();
  const DataType to = type_from_code(*param.to);
  require(size_of(from) == size_of(to), from, " and ", to, " differ in size");
  node.keep_range();
  node.set_output(0, to, node.input(0).shape());
}

Schema& add(const char* op_type, int since, void (*rule)(ShapeContext&), int inputs = 1) {
  return add_schema("", op_type, rule).versions(since).inputs(inputs);
}

// Such an operator gives the same for a saturated input as for a larger one.
void add_saturating_functions() {
  add("Acos", 7, infer_float);
  add("Asin", 7, infer_float);
  add("Atan", 7, infer_float);
  add("Atanh", 9, infer_float);
  add("Erf", 9, infer_same<kNumber>);
  add("HardSigmoid", 6, infer_float).fields<HardSigmoidParam>();
  add("Sigmoid", 6, infer_float);
  add("Softsign", 1, infer_float);
  add("Tanh", 6, infer_float);
}

void add_functions() {
  add("Abs", 6, infer_unary<kNumber, on_dims::absolute>).carries_range();
  add("Acosh", 9, infer_float).carries_range();
  add("Asinh", 9, infer_float).carries_range();
  add("Ceil", 6, infer_float).carries_range();
  add("Cos", 7, infer_float).carries_range();
  add("Cosh", 9, infer_fast_growing);
  add("Exp", 6, infer_fast_growing);
  add("Expm1", 29, infer_fast_growing);
  add("Floor", 6, infer_float).carries_range();
  add("Log", 6, infer_float).carries_range();
  add("Log1p", 29, infer_float).carries_range();
  add("Neg", 6, infer_unary<kNumber, on_dims::negate>).carries_range();
  add("Reciprocal", 6, infer_fast_growing);
  add("Round", 11, infer_float).carries_range();
  add("Sign", 9, infer_same<kNumber>).carries_range();
  add("Sin", 7, infer_float).carries_range();
  add("Sinh", 9, infer_fast_growing);
  add("Sqrt", 6, infer_float).carries_range();
  add("Tan", 7, infer_fast_growing);
}

void add_activations() {
  add("Celu", 12, infer_float).fields<AlphaParam>().carries_range();
  add("Clip", 6, infer_clip).inputs(1, 3).fields<ClipParam>().carries_range();
  add("Elu", 6, infer_float).fields<AlphaParam>().carries_range();
  add_schema("", "Gelu", infer_gelu).versions(20).carries_range();
  add("HardSwish", 14, infer_float).carries_range();
  add("LeakyRelu", 6, infer_float).fields<LeakyReluParam>().carries_range();
  add("Mish", 18, infer_float).carries_range();
  add("PRelu", 7, infer_prelu, 2).carries_range();
  add("Relu", 6, infer_unary<kNumber, on_dims::relu>).carries_range();
  add("Selu", 6, infer_float).fields<SeluParam>().carries_range();
  add("Shrink", 9, infer_same<kNumber>).fields<ShrinkParam>().carries_range();
  add("Softplus", 1, infer_float).carries_range();
  add("Swish", 24, infer_float).fields<AlphaParam>().carries_range();
  add("ThresholdedRelu", 1, infer_float).fields<AlphaParam>().carries_range();
}

void add_arithmetic() {
  add("Add", 7, infer_fold<kNumber, on_dims::add>, 2).carries_range();
  add("Sub", 7, infer_fold<kNumber, on_dims::subtract>, 2).carries_range();
  add("Mul", 7, infer_mul, 2).carries_range();
  add("Div", 7, infer_fold<kNumber, on_dims::divide>, 2).carries_range();
  add("Pow", 7, infer_pow, 2);
  add_schema("", "Mod", infer_mod).versions(10).inputs(2).carries_range();
  add("Max", 6, infer_fold<kNumber, on_dims::larger>).inputs(1, kUnbounded).carries_range();
  add("Min", 6, infer_fold<kNumber, on_dims::smaller>).inputs(1, kUnbounded).carries_range();
  add("Sum", 6, infer_fold<kNumber, on_dims::add>).inputs(1, kUnbounded).carries_range();
  add("Mean", 6, infer_float).inputs(1, kUnbounded).carries_range();
}

void add_comparisons() {
  add("Equal", 7, infer_comparison<kAny, on_dims::equal>, 2)
      .carries_range()
      .accepts({DataType::kString});
  add("Greater", 7, infer_comparison<kNumber, on_dims::greater>, 2).carries_range();
  add("GreaterOrEqual", 12, infer_comparison<kNumber, on_dims::greater_or_equal>, 2)
      .carries_range();
  add("Less", 7, infer_comparison<kNumber, on_dims::less>, 2).carries_range();
  add("LessOrEqual", 12, infer_comparison<kNumber, on_dims::less_or_equal>, 2).carries_range();
  add("IsInf", 10, infer_float_test).fields<IsInfParam>().carries_range();
  add("IsNaN", 9, infer_float_test).carries_range();
  add("Where", 9, infer_where, 3).carries_range().accepts(movable_types());
}

void add_logic() {
  add("And", 7, infer_fold<kBool, on_dims::smaller>, 2);
  add("Or", 7, infer_fold<kBool, on_dims::larger>, 2);
  add("Xor", 7, infer_fold<kBool, on_dims::differ>, 2);
  add("Not", 1, infer_unary<kBool, on_dims::logical_not>);
  add("BitwiseAnd", 18, infer_same<kInteger>, 2);
  add("BitwiseOr", 18, infer_same<kInteger>, 2);
  add("BitwiseXor", 18, infer_same<kInteger>, 2);
  add("BitwiseNot", 18, infer_same<kInteger>);
  add_schema("", "BitShift", infer_bit_shift).versions(11).inputs(2);
}

void add_casts() {
  add_schema("", "Cast", infer_cast).versions(6).carries_range().accepts(opt_in_types());
  add("CastLike", 15, infer_cast_like, 2)
      .fields<CastParam>()
      .carries_range()
      .accepts(opt_in_types());
  add_schema("", "BitCast", infer_bit_cast).versions(26);
}

bool add_all() {
  add_saturating_functions();
  add_functions();
  add_activations();
  add_arithmetic();
  add_comparisons();
  add_logic();
  add_casts();
  return true;
}

MINI_INFER_ON_LOAD add_all();

}  // namespace
}  // namespace mini_infer::onnx_ops
