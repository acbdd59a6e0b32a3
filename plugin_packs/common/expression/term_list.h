// The expression that is being built, with a function to add each kind of term.
#pragma once

#include <map>

#include "plugin_packs/common/expression/builder.h"

namespace mini_infer::expression {

// Thrown for a node that no expression can hold.
struct Inexpressible : std::exception {};

class TermList {
 public:
  TermList(const fusion::Target& target, const std::vector<sdk::Node>& nodes)
      : target_(target), nodes_(nodes) {}

  // Adds what computes the value, unless it is there already.
  int of(sdk::Value value);

  int add(Term term);
  Term& operator[](int index) { return formula_.expression.terms[index]; }

  Size size(sdk::Dim dim);
  Sizes sizes(const sdk::Shape& shape);

  int number(DataType type, double value);

  // It has the type and the shape of its first operand.
  int function(const char* name, std::vector<int> operands);

  int reshape(int operand, Sizes shape);
  int reduce(const char* function, int operand, int axis);

  Formula finish(const std::vector<sdk::Value>& outputs) &&;

 private:
  int add_leaf(sdk::Value value);
  int add_formula(sdk::Node node, sdk::Value wanted);

  const fusion::Target& target_;
  const std::vector<sdk::Node>& nodes_;
  Formula formula_;
  std::map<const mi_value*, int> known_;
};

// Adds the terms of any node but a Formula, and returns the one for this output.
int add_operator(TermList& terms, const fusion::Target& target, sdk::Value output);

}  // namespace mini_infer::expression
