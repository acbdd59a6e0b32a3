// A checksum shows only that a plan is as it was written. This shows that it is safe to run.
#pragma once

#include "host/planner/planning.h"

namespace mini_infer {

// Fails unless each value is defined once before it is read, and has the type and shape that its
// operator's rule gives it. Sets the nodes' schemas, and adds what the rules require to the guards.
void check_saved_graph(const Planning& planning);

}  // namespace mini_infer
