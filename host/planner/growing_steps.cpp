#include "host/planner/growing_steps.h"

#include <algorithm>
#include <set>

namespace mini_infer {
namespace {

std::set<int> symbols_of_growing_axes(const Program& program) {
  std::vector<Dim> lengths;
  for (const Step& step : program.steps) {
    for (const GrowthOffer& offer : step.plugin->traits().growths) {
      lengths.push_back(program.slots[step.inputs[offer.input]].dims[offer.axis]);
    }
  }
  const std::vector<int> symbols = program.dims->symbols_in(std::move(lengths));
  return {symbols.begin(), symbols.end()};
}

bool sees_any(const Program& program, const Step& step, const std::set<int>& symbols) {
  std::vector<Dim> dims;
  for (const std::vector<int>* ports : {&step.inputs, &step.outputs}) {
    for (const int port : *ports) {
      if (port != kNoSlot) {
        const Slot& slot = program.slots[port];
        dims.insert(dims.end(), slot.dims.begin(), slot.dims.end());
        dims.insert(dims.end(), slot.elements.begin(), slot.elements.end());
      }
    }
  }
  return std::ranges::any_of(program.dims->symbols_in(std::move(dims)),
                             [&](int symbol) { return symbols.contains(symbol); });
}

bool has_any(const std::vector<int>& ports, const std::set<int>& slots) {
  return std::ranges::any_of(ports,
                             [&](int slot) { return slot != kNoSlot && slots.contains(slot); });
}

// For each step, whether it grows a tensor or comes from one that does.
std::vector<bool> find_descendants(const Program& program) {
  std::vector<bool> descends;
  std::set<int> slots;
  for (const Step& step : program.steps) {
    descends.push_back(!step.plugin->traits().growths.empty() || has_any(step.inputs, slots));
    if (descends.back()) {
      slots.insert(step.outputs.begin(), step.outputs.end());
    }
  }
  return descends;
}

}  // namespace

int hoist_steps_that_see_lengths(Program& program) {
  std::vector<Step>& steps = program.steps;
  const auto is_free_to_move = [](const Step& step) {
    return step.plugin && step.recordable && !step.late && !step.waits_for_device;
  };
  if (program.config.state.empty() || program.depth > 0 ||
      !std::ranges::all_of(steps, is_free_to_move)) {
    return 0;
  }

  const std::set<int> symbols = symbols_of_growing_axes(program);
  const std::vector<bool> descends = find_descendants(program);
  std::set<int> needed;
  std::vector<Step> early;
  std::vector<Step> rest;

  for (size_t index = steps.size(); index-- > 0;) {
    Step& step = steps[index];
    const bool is_early =
        !descends[index] && (has_any(step.outputs, needed) || sees_any(program, step, symbols));
    if (is_early) {
      needed.insert(step.inputs.begin(), step.inputs.end());
    }
    (is_early ? early : rest).push_back(std::move(step));
  }

  std::move(rest.rbegin(), rest.rend(), std::move(early.rbegin(), early.rend(), steps.begin()));
  return static_cast<int>(early.size());
}

}  // namespace mini_infer
