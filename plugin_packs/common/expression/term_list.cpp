#include "plugin_packs/common/expression/term_list.h"

#include <algorithm>
#include <bit>

namespace mini_infer::expression {

using sdk::Node;
using sdk::Value;

int TermList::of(Value value) {
  if (const auto known = known_.find(value.raw()); known != known_.end()) {
    return known->second;
  }
  if (!Types::contains(value.dtype()) || value.rank() < 0) {
    throw Inexpressible();
  }

  const Node producer = value.producer();
  if (std::ranges::find(nodes_, producer) == nodes_.end()) {
    return known_[value.raw()] = add_leaf(value);
  }
  for (int port = 0; port < producer.input_count() + producer.output_count(); ++port) {
    if (producer.quantization(port) != nullptr) {
      throw Inexpressible();
    }
  }
  const int term = producer.is(kFormula, target_.domain) ? add_formula(producer, value)
                                                         : add_operator(*this, target_, value);
  return known_[value.raw()] = term;
}

int TermList::add_leaf(Value value) {
  Term term{Term::kInput, value.dtype(), sizes(value.shape())};
  if (value.is_constant() && product(term.shape).is(1)) {
    term.kind = Term::kNumber;
    term.code = is_float(term.type) ? std::bit_cast<int64_t>(value.constant().scalar<double>())
                                    : value.constant().scalar<int64_t>();
  } else {
    term.code = std::ssize(formula_.inputs);
    formula_.inputs.push_back(value);
  }
  return add(std::move(term));
}

int TermList::add_formula(Node node, Value wanted) {
  const Expression inner = node.param<FormulaParam>().get();
  const sdk::Shape symbols = symbols_of(node, inner);

  std::vector<int> places;
  for (Term term : inner.terms) {
    if (term.kind == Term::kInput) {
      places.push_back(of(node.input(static_cast<int>(term.code))));
      continue;
    }
    for (int& operand : term.operands) {
      operand = places[operand];
    }
    for (Sizes* list : {&term.shape, &term.starts}) {
      for (Size& each : *list) {
        each = size(as_dim(each, symbols));
      }
    }
    const bool only_reshapes = term.kind == Term::kReshape && term.range == Term::kLikeOperands;
    places.push_back(only_reshapes ? reshape(term.operands[0], term.shape) : add(std::move(term)));
  }

  for (int index = 0; index < node.output_count(); ++index) {
    known_[node.output(index).raw()] = places[inner.outputs[index]];
  }
  return known_[wanted.raw()];
}

int TermList::add(Term term) {
  formula_.expression.terms.push_back(std::move(term));
  return static_cast<int>(formula_.expression.terms.size()) - 1;
}

Size TermList::size(sdk::Dim dim) {
  if (const std::optional<int64_t> number = dim.number()) {
    return {*number};
  }
  sdk::Shape& symbols = formula_.symbols;
  const auto symbol = static_cast<int>(
      std::ranges::find_if(symbols, [&](sdk::Dim each) { return each.is(dim); }) - symbols.begin());
  if (symbol == std::ssize(symbols)) {
    symbols.push_back(dim);
  }
  return {1, {symbol}};
}

Sizes TermList::sizes(const sdk::Shape& shape) {
  Sizes result;
  for (const sdk::Dim dim : shape) {
    result.push_back(size(dim));
  }
  return result;
}

int TermList::number(DataType type, double value) {
  if (!is_float(type)) {
    throw Inexpressible();
  }
  return add({.kind = Term::kNumber, .type = type, .code = std::bit_cast<int64_t>(value)});
}

int TermList::function(const char* name, std::vector<int> operands) {
  const Term& first = (*this)[operands.front()];
  return add({Term::kFunction, first.type, first.shape, std::move(operands), name});
}

int TermList::reshape(int operand, Sizes shape) {
  if ((*this)[operand].kind == Term::kReshape && (*this)[operand].range == Term::kLikeOperands) {
    operand = (*this)[operand].operands.front();
  }
  const Term& from = (*this)[operand];
  return from.shape == shape ? operand
                             : add({Term::kReshape, from.type, std::move(shape), {operand}});
}

int TermList::reduce(const char* function, int operand, int axis) {
  Term term{Term::kReduce, (*this)[operand].type, (*this)[operand].shape, {operand}, function,
            axis};
  term.shape[axis] = {1};
  return add(std::move(term));
}

Formula TermList::finish(const std::vector<Value>& outputs) && {
  for (const Value output : outputs) {
    const int term = of(output);
    formula_.expression.outputs.push_back(term);
  }
  formula_.expression.input_count = static_cast<int>(formula_.inputs.size());
  formula_.expression.symbol_count = static_cast<int>(formula_.symbols.size());
  return std::move(formula_);
}

std::optional<Formula> express(const fusion::Target& target, const std::vector<Node>& nodes,
                               const std::vector<Value>& outputs) {
  try {
    return TermList(target, nodes).finish(outputs);
  } catch (const Inexpressible&) {
    return std::nullopt;
  }
}

sdk::Shape symbols_of(Node formula, const Expression& expression) {
  if (expression.symbol_count == 0) {
    return {};
  }
  const std::optional<sdk::Shape> symbols = formula.input(expression.input_count).elements();
  sdk::require(symbols && std::ssize(*symbols) == expression.symbol_count,
               "the last input must list the formula's sizes");
  return *symbols;
}

sdk::Dim as_dim(const Size& size, const sdk::Shape& symbols) {
  sdk::Dim dim = size.factor;
  for (const int symbol : size.symbols) {
    dim *= symbols[symbol];
  }
  return dim;
}

}  // namespace mini_infer::expression
