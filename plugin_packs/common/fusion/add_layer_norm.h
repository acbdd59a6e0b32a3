// AddLayerNorm(X [..., N], residual [..., N], scale [N], bias [N]?) -> Y, sum?
//
//   sum = X + residual
//   Y = LayerNormalization(sum, scale, bias), over the last axis, with float32 statistics
//
// X and the residual have the same shape. All have one type.
#pragma once

#include "plugin_packs/common/fusion/target.h"

namespace mini_infer::fusion {

inline constexpr const char* kAddLayerNorm = "AddLayerNorm";

struct AddLayerNormParam {
  float epsilon = 1e-5F;

  void fields(sdk::Fields& field) { field("epsilon", epsilon); }
};

sdk::Schema& register_add_layer_norm(const Target& target);

}  // namespace mini_infer::fusion
