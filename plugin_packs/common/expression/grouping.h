// Formula(inputs..., sizes?) -> outputs...: an expression as one node. A pack registers it, with
// the rewrites that make it, and then writes only the plugin.
#pragma once

#include "plugin_packs/common/expression/builder.h"

namespace mini_infer::expression {

// After every named pattern, and after quantised nodes have taken their conversions.
inline constexpr int32_t kPhaseFormulas = fusion::kPhaseRemainder + 40;

// Whether the device can make one good kernel of it.
using KernelTest = bool (*)(const Expression&);

void register_formulas(const fusion::Target& target, KernelTest fits_one_kernel);

// In schema.cpp and batch_norm.cpp.
void register_formula_schema(const fusion::Target& target);
void register_batch_norm_spelling(const fusion::Target& target);

}  // namespace mini_infer::expression
