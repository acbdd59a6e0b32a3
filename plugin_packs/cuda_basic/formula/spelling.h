// How types, numbers and functions are written in a generated kernel. prelude.h has the rest.
#pragma once

#include "plugin_packs/common/expression/expression.h"

namespace mini_infer::cuda_packs::formula {

using expression::Term;
using sdk::DataType;

// Thrown for an expression of which no kernel can be made.
struct NoKernel : std::runtime_error {
  NoKernel() : std::runtime_error("no kernel can be made of this formula") {}
};

std::string stored_type(DataType type);

// 16-bit floats are computed in float32.
std::string computed_type(DataType type);

std::string spell_number(const Term& term);

// With $0 and so on for its operands, of which the first has this type.
std::string spell_function(const Term& term, DataType operand_type);

bool is_comparison(const Term& term);

}  // namespace mini_infer::cuda_packs::formula
