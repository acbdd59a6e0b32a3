// While a state's cache grows, the few steps that see its length have new shapes in every run. All
// the others keep theirs, so as a segment of their own they can be recorded.
#pragma once

#include "host/planner/program.h"

namespace mini_infer {

// Moves those few to the front, with what they need, and gives their number. It is 0 if the program
// gains nothing from that.
int hoist_steps_that_see_lengths(Program& program);

}  // namespace mini_infer
