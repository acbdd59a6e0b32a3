#include "host/runtime/state_pairs.h"

#include <set>

#include "host/core/text.h"
#include "host/runtime/replacements.h"

namespace mini_infer {
namespace {

// What the star stands for in the name, if the pattern matches it.
std::optional<std::string_view> match_star(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) {
    return pattern == name ? std::optional<std::string_view>("") : std::nullopt;
  }

  const std::string_view before = pattern.substr(0, star);
  const std::string_view after = pattern.substr(star + 1);
  if (name.size() < before.size() + after.size() || !name.starts_with(before) ||
      !name.ends_with(after)) {
    return std::nullopt;
  }
  return name.substr(before.size(), name.size() - before.size() - after.size());
}

std::string names_of(const std::vector<TensorInfo>& tensors) {
  return join(tensors, ", ", [](const TensorInfo& tensor) { return tensor.name; });
}

void check_pair(const TensorInfo& output, const TensorInfo& input) {
  const auto may_be_equal = [](const Extent& first, const Extent& second) {
    return first == second || std::holds_alternative<std::string>(first) ||
           std::holds_alternative<std::string>(second);
  };

  if (output.kind != ValueKind::kTensor || input.kind != ValueKind::kTensor ||
      input.dtype == DataType::kString) {
    refuse("'{}' and '{}' must both be tensors of numbers", output.name, input.name);
  }
  if (output.dtype != input.dtype ||
      (output.has_rank && input.has_rank &&
       !std::ranges::equal(output.shape, input.shape, may_be_equal))) {
    refuse("the output '{}' is {}, so it cannot become the input '{}', which is {}", output.name,
           to_string(output), input.name, to_string(input));
  }
}

void add_pairs(const Program& program, const std::string& from, const std::string& to,
               StatePairs& pairs) {
  const auto stars = std::ranges::count(from, '*');
  if (stars > 1 || stars != std::ranges::count(to, '*')) {
    refuse("'{}' and '{}' must have one * each, or none", from, to);
  }

  const size_t earlier = pairs.size();
  for (int output = 0; output < std::ssize(program.outputs); ++output) {
    const std::string& name = program.outputs[output].name;
    const std::optional<std::string_view> middle = match_star(from, name);
    if (!middle) {
      continue;
    }

    const std::string input = stars == 0 ? to : std::string(to).replace(to.find('*'), 1, *middle);
    const auto found = program.input_places.find(input);
    if (found == program.input_places.end()) {
      refuse("the model has no input '{}' for the output '{}' (it has {})", input, name,
             names_of(program.inputs));
    }
    check_pair(program.outputs[output], program.inputs[found->second]);
    pairs.push_back({static_cast<int>(found->second), output});
  }

  if (pairs.size() == earlier) {
    refuse("the model has no output '{}' (it has {})", from, names_of(program.outputs));
  }
}

class GrowthFinder {
 public:
  explicit GrowthFinder(const Program& program)
      : program_(program),
        readers_(count_readers(program)),
        slots_of_input_(count_slots_of_inputs(program)) {
    for (const std::vector<Dim>& dims : program.input_dims) {
      for (const Dim dim : dims) {
        last_input_symbol_ = std::max(last_input_symbol_, last_symbol(dim));
      }
    }
    for (const Step& step : program.steps) {
      if (step.plugin && !step.late) {
        for (const GrowthOffer& offer : step.plugin->traits().growths) {
          offers_[step.outputs[offer.output]] = {step.inputs[offer.input], offer.axis};
        }
      }
    }
  }

  std::optional<StatePair::Growth> find(const StatePair& pair) const {
    const int output_slot = program_.output_slots[pair.output];
    const auto offer = offers_.find(output_slot);
    if (offer == offers_.end()) {
      return std::nullopt;
    }

    const auto [input_slot, axis] = offer->second;
    const Slot& input = program_.slots[input_slot];
    const Slot& output = program_.slots[output_slot];
    const bool is_private = input.input == pair.input && slots_of_input_[pair.input] == 1 &&
                            readers_[input_slot] == 1 && readers_[output_slot] == 1;
    if (!is_private || input.representation != output.representation ||
        input.dims.size() != output.dims.size() ||
        last_symbol(output.dims[axis]) > last_input_symbol_) {
      return std::nullopt;
    }
    return offer->second;
  }

 private:
  const Program& program_;
  std::vector<int> readers_;
  std::vector<int> slots_of_input_;
  int last_input_symbol_ = -1;
  std::map<int, StatePair::Growth> offers_;  // By the output's slot.
};

StatePairs pair_up(const Program& program) {
  StatePairs pairs;
  for (const auto& [from, to] : program.config.state) {
    add_pairs(program, from, to, pairs);
  }

  std::ranges::stable_sort(pairs, {}, &StatePair::input);
  const auto twice = std::ranges::adjacent_find(pairs, {}, &StatePair::input);
  if (twice != pairs.end()) {
    refuse("the input '{}' is given both '{}' and '{}'", program.inputs[twice->input].name,
           program.outputs[twice->output].name, program.outputs[std::next(twice)->output].name);
  }

  std::set<int> outputs;
  const GrowthFinder growths(program);
  for (StatePair& pair : pairs) {
    if (!outputs.insert(pair.output).second) {
      refuse("the output '{}' is given to two inputs", program.outputs[pair.output].name);
    }
    pair.growth = growths.find(pair);
  }
  return pairs;
}

}  // namespace

StatePairs find_state_pairs(const Program& program) {
  if (program.config.state.empty()) {
    return {};
  }
  return with_context([] { return "state"; }, [&] { return pair_up(program); });
}

}  // namespace mini_infer
