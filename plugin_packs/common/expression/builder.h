// From nodes of the graph to an expression.
#pragma once

#include <optional>

#include "plugin_packs/common/expression/expression.h"
#include "plugin_packs/common/fusion/target.h"

namespace mini_infer::expression {

inline constexpr const char* kFormula = "Formula";

using Types = sdk::AllTypes;

// An expression, and what its inputs and symbols are in the graph.
struct Formula {
  Expression expression;
  std::vector<sdk::Value> inputs;
  sdk::Shape symbols;
};

// What these nodes compute for the outputs. Empty if one of them cannot be part of an expression.
std::optional<Formula> express(const fusion::Target& target, const std::vector<sdk::Node>& nodes,
                               const std::vector<sdk::Value>& outputs);

// The values of a Formula node's symbols.
sdk::Shape symbols_of(sdk::Node formula, const Expression& expression);

sdk::Dim as_dim(const Size& size, const sdk::Shape& symbols);

// The standard operators that an expression can hold.
std::vector<const char*> elementwise_operators();
std::vector<const char*> all_operators();

}  // namespace mini_infer::expression
