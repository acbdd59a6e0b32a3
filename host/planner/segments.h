#pragma once

#include "host/planner/program.h"

namespace mini_infer {

// Cuts the program's steps wherever a size depends on data, works out how long each slot lives,
// and gives each guard to the first segment that can check it.
void cut_into_segments(const std::vector<Guard>& guards, Program& program);

}  // namespace mini_infer
