// Each operator in terms.
#include <algorithm>

#include "plugin_packs/common/expression/term_list.h"
#include "plugin_packs/common/fusion/add_layer_norm.h"
#include "plugin_packs/common/onnx/elementwise.h"
#include "plugin_packs/common/onnx/indexing.h"
#include "plugin_packs/common/onnx/known_slice.h"
#include "plugin_packs/common/onnx/normalization.h"
#include "plugin_packs/common/onnx/reduction.h"
#include "plugin_packs/common/onnx/resize.h"

namespace mini_infer::expression {
namespace {

using namespace onnx_ops;
using enum Term::Range;

// One output of a node, which is to become a term.
class Operator {
 public:
  Operator(TermList& terms, Value output) : terms(terms), output(output), node(output.producer()) {}

  int input(int index) const { return terms.of(node.input(index)); }
  int number(double value) const { return terms.number(node.input(0).dtype(), value); }

  // A term with the output's type and shape.
  Term result(Term::Kind kind, std::vector<int> operands) const {
    return {kind, output.dtype(), terms.sizes(output.shape()), std::move(operands)};
  }

  int function(std::string_view name, std::vector<int> operands) const {
    Term term = result(Term::kFunction, std::move(operands));
    term.function = name;
    return terms.add(std::move(term));
  }

  int reshaped(int term) const { return terms.reshape(term, terms.sizes(output.shape())); }

  TermList& terms;
  Value output;
  Node node;
};

void expect(bool is_expressible) {
  if (!is_expressible) {
    throw Inexpressible();
  }
}

template <class T>
T expected(std::optional<T> known) {
  expect(known.has_value());
  return std::move(*known);
}

// Elementwise operators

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

// Index maps

int add_view(const Operator& op) {
  expect(is_reshape(op.node));
  return op.reshaped(op.input(0));
}

int add_expand(const Operator& op) {
  expect(is_expand(op.node));
  return op.function("Identity", {op.input(0)});
}

int add_permuted(const Operator& op) {
  Term term = op.result(Term::kTranspose, {op.input(0)});
  const std::vector<int> axes = op.node.param<TransposeParam>().permutation(term.rank());
  term.steps.assign(axes.begin(), axes.end());
  return op.terms.add(term);
}

int add_slice(const Operator& op) {
  Term term = op.result(Term::kSlice, {op.input(0)});
  for (const SliceAxis<Dim>& axis : expected(known_slice(op.node))) {
    // A step this long is never taken.
    term.steps.push_back(std::abs(axis.step) <= INT32_MAX ? axis.step : 1);
    term.starts.push_back(op.terms.size(axis.start));
  }
  return op.terms.add(term);
}

int add_split(const Operator& op) {
  expect(fixed_by_shapes(op.node, 1));
  Term term = op.result(Term::kSlice, {op.input(0)});
  const int axis = normalize_axis(op.node.param<SplitParam>().axis, term.rank());

  Dim start = 0;
  for (int index = 0; op.node.output(index) != op.output; ++index) {
    expect(static_cast<bool>(op.node.output(index)));
    start += op.node.output(index).dim(axis);
  }
  term.steps.assign(term.rank(), 1);
  term.starts.assign(term.rank(), {0});
  term.starts[axis] = op.terms.size(start);
  return op.terms.add(term);
}

int add_concat(const Operator& op) {
  Term term = op.result(Term::kConcat, {});
  const int axis = normalize_axis(op.node.param<ConcatParam>().axis, term.rank());
  term.code = axis;

  Dim start = 0;
  for (int index = 0; index < op.node.input_count(); ++index) {
    // An empty part may disagree with the others about any size.
    const Value part = op.node.input(index);
    expect(part.rank() == term.rank() && !product(part.shape()).is(0));
    term.operands.push_back(op.input(index));
    term.starts.push_back(op.terms.size(start));
    start += part.dim(axis);
  }
  return op.terms.add(term);
}

int add_pad(const Operator& op) {
  const auto param = op.node.param<PadParam>();
  const Value listed = op.node.input(PadParam::kPads);
  const Value filler = op.node.input(PadParam::kValue);
  expect(param.pad_mode() == PadMode::kConstant && (!filler || product(filler.shape()).is(1)));

  Term term = op.result(Term::kPad, {op.input(0)});
  term.operands.push_back(filler                ? op.input(PadParam::kValue)
                          : is_float(term.type) ? op.number(param.value)
                                                : op.terms.add({Term::kNumber, term.type}));
  const Shape pads =
      listed ? expected(listed.elements()) : Shape(param.pads.begin(), param.pads.end());
  for (const PadAxis<Dim>& axis :
       resolve_pads(pads, expected(constant_list(op.node, PadParam::kAxes)), term.rank())) {
    term.starts.push_back(op.terms.size(axis.begin));
  }
  return op.terms.add(term);
}

int add_gather(const Operator& op) {
  Term term = op.result(Term::kGather, {op.input(0), op.input(1)});
  term.code = normalize_axis(op.node.param<GatherParam>().axis, op.node.input(0).rank());
  return op.terms.add(term);
}

// Whether a Resize by whole factors would only repeat each element.
bool repeats_elements(Node node) {
  using enum CoordinateMode;
  const Resizing resizing(node);
  const Value listed = node.input(resizing.scales_input);
  if (!fixed_by_shapes(node, 1) || resizing.mode != ResizeMode::kNearest ||
      resizing.policy != AspectPolicy::kStretch) {
    return false;
  }
  for (const float scale : listed ? listed.constant().to_vector<float>() : resizing.param.scales) {
    if (scale != std::floor(scale)) {
      return false;
    }
  }

  const bool floors = resizing.is_early || resizing.nearest == NearestMode::kFloor;
  const bool rounds = !floors && resizing.nearest != NearestMode::kCeil;
  return resizing.coordinates == kAsymmetric
             ? floors
             : rounds && (resizing.coordinates == kHalfPixel ||
                          resizing.coordinates == kPytorchHalfPixel);
}

// Each axis gets a new one behind it, along which the input is broadcast.
int add_upsampling(const Operator& op) {
  constexpr int64_t kLargestFactor = 32;
  expect(repeats_elements(op.node));

  Sizes narrow;
  Sizes wide;
  for (int axis = 0; axis < op.output.rank(); ++axis) {
    const Dim size = op.node.input(0).dim(axis);
    int64_t factor = 1;
    while (!op.output.dim(axis).is(size * factor)) {
      expect(++factor <= kLargestFactor);
    }
    narrow.push_back(op.terms.size(size));
    wide.push_back(narrow.back());
    if (factor > 1) {
      narrow.push_back({1});
      wide.push_back({factor});
    }
  }
  const int spread = op.terms.reshape(op.input(0), narrow);
  return op.reshaped(
      op.terms.add({Term::kFunction, op.output.dtype(), wide, {spread}, "Identity"}));
}

// Reductions

// A term whose axes from `first` on have become one row, of a fixed length.
struct Rows {
  TermList& terms;
  int x;
  int axis;
  int64_t length;

  static Rows from_axes(TermList& terms, int x, int first, int last) {
    Sizes shape = terms[x].shape;
    const Size length = product(std::span(shape).subspan(first, last - first));
    expect(is_float(terms[x].type) && terms[x].type != DataType::kFloat64 &&
           length.symbols.empty() && length.factor > 1);

    // Other axes are never the innermost in memory. An image's channels mostly are.
    expect(last == std::ssize(shape) || (first == 1 && shape.size() == 4));
    shape.insert(shape.erase(shape.begin() + first, shape.begin() + last), length);
    return {terms, terms.reshape(x, shape), first, length.factor};
  }

  int sum(int term) const { return terms.reduce("Add", term, axis); }
  int square(int term) const { return terms.function("Mul", {term, term}); }

  int mean(int term) const {
    const int total = sum(term);
    return terms.function("Div", {total, terms.number(terms[x].type, static_cast<double>(length))});
  }
};

int add_reduction(const Operator& op) {
  const std::vector<bool> reduced = expected(known_reduced_axes(op.node));
  expect(std::ranges::count(reduced, true) == 1);
  const auto axis = static_cast<int>(std::ranges::find(reduced, true) - reduced.begin());
  const Rows rows = Rows::from_axes(op.terms, op.input(0), axis, axis + 1);

  const std::string_view kind = op.node.op_type().substr(std::string_view("Reduce").size());
  if (kind == "Max" || kind == "Min") {
    return op.reshaped(op.terms.reduce(kind == "Max" ? "Max" : "Min", rows.x, axis));
  }
  if (kind == "SumSquare" || kind == "L2") {
    const int total = rows.sum(rows.square(rows.x));
    return op.reshaped(kind == "L2" ? op.terms.function("Sqrt", {total}) : total);
  }
  const int x = kind == "L1" ? op.terms.function("Abs", {rows.x}) : rows.x;
  return op.reshaped(kind == "Mean" ? rows.mean(x) : rows.sum(x));
}

int add_softmax(const Operator& op) {
  TermList& terms = op.terms;
  const SoftmaxAxes axes = softmax_axes(op.node);
  const Rows rows = Rows::from_axes(terms, op.input(0), axes.first, axes.last);
  const int largest = terms.reduce("Max", rows.x, rows.axis);
  const int weights = terms.function("Exp", {terms.function("Sub", {rows.x, largest})});
  const int share = terms.function("Reciprocal", {rows.sum(weights)});
  return op.reshaped(terms.function("Mul", {weights, share}));
}

// The variance is taken around the mean, so that a large mean costs no precision.
int normalized(const Operator& op, int x, int64_t axis, float epsilon, int scale_input) {
  TermList& terms = op.terms;
  const int rank = terms[x].rank();
  const Rows rows = Rows::from_axes(terms, x, normalize_axis(axis, rank), rank);
  const int centred =
      op.node.is("RMSNormalization") ? rows.x : terms.function("Sub", {rows.x, rows.mean(rows.x)});
  const int variance = terms.function("Add", {rows.mean(rows.square(centred)), op.number(epsilon)});
  const int unit = terms.function("Mul", {centred, terms.function("InverseSqrt", {variance})});

  expect(op.node.input(scale_input).dtype() == op.node.input(0).dtype());
  const int scaled = op.function("Mul", {op.reshaped(unit), op.input(scale_input)});
  return op.node.input(scale_input + 1) ? op.function("Add", {scaled, op.input(scale_input + 1)})
                                        : scaled;
}

int add_layer_norm(const Operator& op) {
  expect(op.output == op.node.output(0));
  const auto param = op.node.param<LayerNormParam>();
  return normalized(op, op.input(0), param.axis, param.epsilon, 1);
}

int add_sum_and_layer_norm(const Operator& op) {
  const int sum = op.function("Add", {op.input(0), op.input(1)});
  return op.output == op.node.output(0)
             ? normalized(op, sum, -1, op.node.param<fusion::AddLayerNormParam>().epsilon, 2)
             : sum;
}

struct Spelling {
  std::vector<const char*> op_types;
  int (*add)(const Operator&);
  Term::Range range = kLikeOperands;
};

const std::vector<Spelling>& elementwise_spellings() {
  static const std::vector<Spelling> spellings = {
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

const std::vector<Spelling>& other_spellings() {
  static const std::vector<Spelling> spellings = {
      {{"Concat"}, add_concat},
      {{"Expand"}, add_expand},
      {{"Gather"}, add_gather},
      {{"Pad"}, add_pad},
      {{"Resize", "Upsample"}, add_upsampling},
      {{"Slice"}, add_slice},
      {{"Split"}, add_split},
      {{"Transpose"}, add_permuted},
      {{"ReduceMean", "ReduceMax", "ReduceMin"}, add_reduction},
      {{"ReduceSum", "ReduceSumSquare", "ReduceL1", "ReduceL2"}, add_reduction, kGrows},
      {{"LayerNormalization", "RMSNormalization"}, add_layer_norm, kBounded},
      {{"Softmax"}, add_softmax, kBounded},
      {{"Reshape", "Flatten", "Squeeze", "Unsqueeze"}, add_view}};
  return spellings;
}

std::vector<const char*> op_types_of(const std::vector<Spelling>& spellings) {
  std::vector<const char*> op_types;
  for (const Spelling& spelling : spellings) {
    op_types.insert(op_types.end(), spelling.op_types.begin(), spelling.op_types.end());
  }
  return op_types;
}

// These two depend on more than the operator, as they do in its schema.
bool grows(Node node) {
  const DataType from = node.input(0).dtype();
  const bool counts = node.op_type().starts_with("Cast") && size_of(from) > 1 &&
                      node.output().dtype() == DataType::kFloat32 && from != DataType::kFloat32 &&
                      !is_16_bit_float(from);
  return counts || (node.is("Mul") && node.input(0) == node.input(1));
}

}  // namespace

int add_operator(TermList& terms, const fusion::Target& target, Value output) {
  const Operator op(terms, output);
  if (op.node.is(fusion::kAddLayerNorm, target.domain)) {
    return add_sum_and_layer_norm(op);
  }
  expect(op.node.domain().empty());

  const std::string_view op_type = op.node.op_type();
  for (const auto* spellings : {&elementwise_spellings(), &other_spellings()}) {
    for (const Spelling& spelling : *spellings) {
      if (std::ranges::find(spelling.op_types, op_type) == spelling.op_types.end()) {
        continue;
      }
      const int term = spelling.add(op);
      if (const Term::Range range = grows(op.node) ? kGrows : spelling.range;
          range != kLikeOperands) {
        terms[term].range = range;
      }
      return term;
    }
  }
  throw Inexpressible();
}

std::vector<const char*> elementwise_operators() {
  return op_types_of(elementwise_spellings());
}

std::vector<const char*> other_operators() {
  return op_types_of(other_spellings());
}

}  // namespace mini_infer::expression
