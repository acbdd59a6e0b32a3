#include <algorithm>

#include "plugin_packs/common/expression/grouping.h"

namespace mini_infer::expression {
namespace {

// The host's rule for nodes, applied to terms: a result that may outgrow a 16-bit float passes that
// on, until it is combined with an ordinary value.
bool needs_float32(sdk::Node node, const Expression& expression) {
  enum Kind { kNeutral, kWide, kOrdinary };

  std::vector<Kind> kinds;
  for (const Term& term : expression.terms) {
    Kind kind = kNeutral;
    for (const int operand : term.operands) {
      kind = std::max(kind, kinds[operand]);
    }
    if (term.range != Term::kLikeOperands) {
      kind = term.range == Term::kGrows ? kWide : kOrdinary;
    } else if (term.kind == Term::kInput &&
               !node.input(static_cast<int>(term.code)).is_constant()) {
      kind = kOrdinary;
    }
    kinds.push_back(is_float(term.type) ? kind : kNeutral);
  }
  return std::ranges::any_of(expression.outputs, [&](int term) { return kinds[term] == kWide; });
}

void infer_formula(sdk::ShapeContext& node, const FormulaParam& param) {
  const Expression expression = param.get();
  node.require(
      node.input_count() == expression.input_count + std::min(expression.symbol_count, 1) &&
          node.output_count() == std::ssize(expression.outputs),
      "the node must have the formula's inputs and outputs");

  const sdk::Shape symbols = symbols_of(node, expression);
  const auto shape_of = [&](const Term& term) {
    sdk::Shape shape;
    for (const Size& size : term.shape) {
      shape.push_back(as_dim(size, symbols));
    }
    return shape;
  };

  for (const Term& term : expression.terms) {
    if (term.kind == Term::kInput) {
      const sdk::Value input = node.input(static_cast<int>(term.code));
      node.require(input.dtype() == term.type && same_shape(input.shape(), shape_of(term)),
                   "input ", term.code, " does not have the formula's type and shape");
    }
  }
  for (int index = 0; index < node.output_count(); ++index) {
    const Term& term = expression.terms[expression.outputs[index]];
    node.require(static_cast<bool>(node.output(index)), "a formula's output cannot be left out");
    node.set_output(index, term.type, shape_of(term));
  }
  if (needs_float32(node, expression)) {
    node.keep_range();
  }
}

}  // namespace

void register_formula_schema(const fusion::Target& target) {
  sdk::add_schema(target.domain, kFormula, infer_formula)
      .inputs(0, sdk::kUnbounded)
      .outputs(1, sdk::kUnbounded)
      .carries_range();
}

}  // namespace mini_infer::expression
