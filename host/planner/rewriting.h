#pragma once

#include "host/planner/planning.h"

namespace mini_infer {

// Runs the packs' rewrites, phase by phase, each until nothing changes.
void rewrite_graph(const Planning& planning);

}  // namespace mini_infer
