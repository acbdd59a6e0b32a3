#include "host/planner/segments.h"

#include <set>
#include <unordered_map>

#include "host/planner/growing_steps.h"

namespace mini_infer {
namespace {

void cut_steps(Program& program) {
  const int hoisted = hoist_steps_that_see_lengths(program);
  std::vector<Segment>& segments = program.segments;
  if (hoisted > 0) {
    segments.push_back({.step_count = hoisted});
  }
  segments.push_back({.first_step = hoisted});

  for (int index = hoisted; index < std::ssize(program.steps); ++index) {
    if (program.steps[index].late) {
      segments.push_back({.first_step = index, .step_count = 1, .is_late = true});
      segments.push_back({.first_step = index + 1});
    } else {
      ++segments.back().step_count;
    }
  }
}

// For each slot, the last step that reads it; past all of them for an output.
std::vector<int> find_last_readers(const Program& program) {
  std::vector<int> last_readers(program.slots.size());

  for (int index = 0; index < std::ssize(program.steps); ++index) {
    const Step& step = program.steps[index];
    std::vector<int> touched = step.inputs;
    touched.insert(touched.end(), step.outputs.begin(), step.outputs.end());
    if (step.late) {
      for (const LateRule::Input& input : step.late->inputs) {
        touched.push_back(input.contents);
      }
    }

    std::erase(touched, kNoSlot);
    for (const int slot : touched) {
      last_readers[slot] = index;
    }
  }

  for (const int slot : program.output_slots) {
    last_readers[slot] = static_cast<int>(program.steps.size());
  }
  return last_readers;
}

void collect_uses(const Program& program, Segment& segment, const std::vector<int>& last_readers) {
  std::unordered_map<int, int> places;
  const auto place_of = [&](int slot, int producer) {
    if (slot == kNoSlot) {
      return kNoSlot;
    }
    const auto [entry, is_new] = places.try_emplace(slot, static_cast<int>(segment.uses.size()));
    if (is_new) {
      const int last_step = std::min(last_readers[slot] - segment.first_step, segment.step_count);
      segment.uses.push_back({slot, producer, last_step});
    }
    return entry->second;
  };

  for (int index = 0; index < segment.step_count; ++index) {
    const Step& step = program.steps[segment.first_step + index];
    std::vector<int>& ports = segment.ports.emplace_back();
    for (const int slot : step.inputs) {
      ports.push_back(place_of(slot, Segment::kOutside));
    }
    for (const int slot : step.outputs) {
      ports.push_back(place_of(slot, index));
    }
  }
}

void distribute_guards(const std::vector<Guard>& guards, Program& program) {
  std::vector<size_t> known_from(program.dims->symbol_count());
  size_t latest = 0;
  for (size_t index = 0; index < program.segments.size(); ++index) {
    if (const Segment& segment = program.segments[index]; segment.is_late) {
      for (const Dim dim : program.steps[segment.first_step].late->node.late_dims) {
        known_from[last_symbol(dim)] = index + 1;
      }
    }
  }
  // An expression tells only its newest symbol, which therefore stands for all before it.
  for (size_t& segment : known_from) {
    segment = latest = std::max(latest, segment);
  }

  // Most layers of a model require the same few things.
  std::set<std::tuple<mi_relation, int64_t, const void*, int64_t, const void*>> seen;
  for (const Guard& guard : guards) {
    const auto& [relation, a, b, message, node] = guard;
    if (seen.emplace(relation, a.number, a.expression, b.number, b.expression).second) {
      const int symbol = std::max(last_symbol(a), last_symbol(b));
      program.segments[symbol < 0 ? 0 : known_from[symbol]].guards.push_back(guard);
    }
  }
}

void collect_symbols(const Program& program, Segment& segment) {
  std::vector<Dim> dims;
  for (const Segment::Use& use : segment.uses) {
    const Slot& slot = program.slots[use.slot];
    dims.insert(dims.end(), slot.dims.begin(), slot.dims.end());
    dims.insert(dims.end(), slot.elements.begin(), slot.elements.end());
  }
  for (const Guard& guard : segment.guards) {
    dims.insert(dims.end(), {guard.a, guard.b});
  }
  segment.symbols = program.dims->symbols_in(std::move(dims));
}

}  // namespace

void cut_into_segments(const std::vector<Guard>& guards, Program& program) {
  cut_steps(program);
  distribute_guards(guards, program);

  const std::vector<int> last_readers = find_last_readers(program);
  for (Segment& segment : program.segments) {
    collect_uses(program, segment, last_readers);
    collect_symbols(program, segment);
  }
}

}  // namespace mini_infer
