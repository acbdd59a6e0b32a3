#include "host/runtime/replacements.h"

namespace mini_infer {

std::vector<int> count_readers(const Program& program) {
  std::vector<int> readers(program.slots.size());
  const auto count = [&](int slot) {
    if (slot != kNoSlot) {
      ++readers[slot];
    }
  };

  for (const Step& step : program.steps) {
    std::ranges::for_each(step.inputs, count);
    if (step.late) {
      std::ranges::for_each(step.late->inputs, count, &LateRule::Input::contents);
    }
  }
  std::ranges::for_each(program.output_slots, count);
  return readers;
}

std::vector<int> count_slots_of_inputs(const Program& program) {
  std::vector<int> counts(program.inputs.size());
  for (const Slot& slot : program.slots) {
    if (slot.kind == Slot::Kind::kInput) {
      ++counts[slot.input];
    }
  }
  return counts;
}

std::vector<Replacement> find_replacements(const Program& program) {
  const std::vector<int> readers = count_readers(program);
  const std::vector<int> slots_of_input = count_slots_of_inputs(program);
  const auto is_private_input = [&](int slot) {
    return slot != kNoSlot && program.slots[slot].kind == Slot::Kind::kInput &&
           !program.slots[slot].boxed_type && readers[slot] == 1 &&
           slots_of_input[program.slots[slot].input] == 1;
  };

  std::map<int, int> output_of_slot;
  for (int output = 0; output < std::ssize(program.output_slots); ++output) {
    output_of_slot.emplace(program.output_slots[output], output);
  }

  std::vector<Replacement> replacements;
  for (const Step& step : program.steps) {
    for (const int slot : step.outputs) {
      const auto output = output_of_slot.find(slot);
      if (output == output_of_slot.end() || !step.plugin || step.late) {
        continue;
      }
      for (const int input : step.inputs) {
        if (is_private_input(input) &&
            program.slots[input].representation == program.slots[slot].representation) {
          replacements.push_back({output->second, slot, input});
        }
      }
    }
  }
  return replacements;
}

}  // namespace mini_infer
