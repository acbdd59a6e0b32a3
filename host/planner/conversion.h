// Finds the copies and converter plugins that lead from one representation to another.
#pragma once

#include "host/planner/planning.h"

namespace mini_infer {

struct Conversion {
  Representation to;

  // Both are empty for a copy between host and device.
  std::optional<Plugin> converter;
  ir::Node* node = nullptr;
};

// The shortest way, which converts on the device where it has the choice. Fails if there is none.
std::vector<Conversion> find_route(const Planning& planning, const ir::Value& value,
                                   const Representation& from, const Representation& to);

}  // namespace mini_infer
