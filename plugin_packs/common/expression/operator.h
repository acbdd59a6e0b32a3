// How a node of the graph is spelled in terms.
#pragma once

#include "plugin_packs/common/expression/term_list.h"

namespace mini_infer::expression {

// One output of a node, which is to become a term.
class Operator {
 public:
  Operator(TermList& terms, sdk::Value output)
      : terms(terms), output(output), node(output.producer()) {}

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
  sdk::Value output;
  sdk::Node node;
};

inline void expect(bool is_expressible) {
  if (!is_expressible) {
    throw Inexpressible();
  }
}

template <class T>
T expected(std::optional<T> known) {
  expect(known.has_value());
  return std::move(*known);
}

struct Spelling {
  std::vector<const char*> op_types;
  int (*add)(const Operator&);  // Returns the output's term.
  Term::Range range = Term::kLikeOperands;
};

using Spellings = std::vector<Spelling>;

const Spellings& elementwise_spellings();
const Spellings& index_map_spellings();
const Spellings& reduction_spellings();

// For AddLayerNorm, which is in each device's own domain.
int add_sum_and_layer_norm(const Operator& op);

}  // namespace mini_infer::expression
