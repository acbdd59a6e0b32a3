// Turns the chosen plugins into a program's slots and steps. On the way it adds the conversions,
// converts and uploads the constants, picks the tactics and initialises the plugins.
#pragma once

#include "host/planner/program.h"
#include "host/planner/selection.h"

namespace mini_infer {

void lower(const Planning& planning, std::vector<Choice> choices, Program& program);

}  // namespace mini_infer
