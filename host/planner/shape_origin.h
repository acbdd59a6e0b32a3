// A wrong shape rule is noticed only by a later node, which cannot take what it is given.
#pragma once

#include "host/registry/pack.h"

namespace mini_infer {

// Among these values and all that they come from, the nearest whose shape a rule in somebody's own
// pack has given. Null if the stock packs gave them all.
const ir::Value* nearest_foreign_shape(const std::vector<ir::Value*>& values);

// "float32[2, 5]"
std::string type_and_shape(const ir::Value& value);

}  // namespace mini_infer
