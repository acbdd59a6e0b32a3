// The operators that reduce rows, and those that normalise them.
#include "plugin_packs/common/expression/operator.h"
#include "plugin_packs/common/fusion/add_layer_norm.h"
#include "plugin_packs/common/onnx/normalization.h"
#include "plugin_packs/common/onnx/reduction.h"

namespace mini_infer::expression {
namespace {

using namespace onnx_ops;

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

}  // namespace

int add_sum_and_layer_norm(const Operator& op) {
  const int sum = op.function("Add", {op.input(0), op.input(1)});
  return op.output == op.node.output(0)
             ? normalized(op, sum, -1, op.node.param<fusion::AddLayerNormParam>().epsilon, 2)
             : sum;
}

const Spellings& reduction_spellings() {
  static const Spellings spellings = {
      {{"ReduceMean", "ReduceMax", "ReduceMin"}, add_reduction},
      {{"ReduceSum", "ReduceSumSquare", "ReduceL1", "ReduceL2"}, add_reduction, Term::kGrows},
      {{"LayerNormalization", "RMSNormalization"}, add_layer_norm, Term::kBounded},
      {{"Softmax"}, add_softmax, Term::kBounded}};
  return spellings;
}

}  // namespace mini_infer::expression
