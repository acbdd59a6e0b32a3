// A caller may bind an output to the very memory of an input, as a decoder's cache is. If the step
// that makes the one is the only reader of the other, it may then work in place.
#pragma once

#include "host/planner/program.h"

namespace mini_infer {

struct Replacement {
  int output;  // Its place among the program's.
  int output_slot;
  int input_slot;
};

std::vector<Replacement> find_replacements(const Program& program);

// For each slot, how many steps and outputs read it.
std::vector<int> count_readers(const Program& program);

// For each input, in how many representations the program holds it.
std::vector<int> count_slots_of_inputs(const Program& program);

}  // namespace mini_infer
