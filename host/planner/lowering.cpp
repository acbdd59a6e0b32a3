#include "host/planner/lowering.h"

#include <unordered_map>

#include "host/planner/conversion.h"
#include "host/planner/expected_sizes.h"
#include "host/planner/tuner.h"

namespace mini_infer {
namespace {

// A late rule may read any constant input up to this size without having asked for it.
constexpr size_t kRuleConstantBytes = 4096;

ir::Node without_ports(ir::Node node) {
  node.inputs.clear();
  node.outputs.clear();
  return node;
}

// A body is planned ahead only for the ranks that are known ahead.
bool may_be_planned_by_a_run(const ir::Node& node) {
  const auto has_late_rank = [](const ir::Value* value) { return value && value->has_late_rank(); };
  return std::ranges::any_of(node.inputs, has_late_rank) ||
         (node.control->kind != Control::Kind::kIf &&
          std::ranges::any_of(node.outputs, has_late_rank));
}

class Lowering {
 public:
  Lowering(const Planning& planning, Program& program)
      : planning_(planning),
        program_(program),
        expected_(planning),
        likely_(ExpectedSizes::likely(planning)),
        tuner_(planning),
        slots_of_(planning.graph.value_count()),
        readers_done_(planning.graph.value_count()) {
    for (int place = 0; place < std::ssize(planning.graph.inputs); ++place) {
      input_places_[planning.graph.inputs[place]] = place;
    }
  }

  void add_operator(Choice choice, size_t position, size_t count) {
    tuner_.set_progress(position, count);
    ir::Node& node = *choice.node;
    Step step{.precision = node.precision,
              .quantizations = node.quantizations,
              .description = describe(node, choice.plugin.creator()),
              .sources = {node.sources.begin(), node.sources.end()},
              .operations = node.operations};

    for (size_t index = 0; index < node.inputs.size(); ++index) {
      step.inputs.push_back(input_slot(node.inputs[index], choice.format.inputs[index]));
    }
    if (node.is_late()) {
      step.late = make_late_rule(node);
    }
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      const ir::Value* output = node.outputs[index];
      step.outputs.push_back(output ? add_slot(*output, choice.format.outputs[index]) : kNoSlot);
    }

    with_context([&] { return step.description; }, [&] { initialize(choice, step); });
    step.plugin = std::move(choice.plugin);
    add_step(std::move(step));
    release_constants(node);
  }

  void add_control_flow(const ir::Node& node) {
    if (may_be_planned_by_a_run(node)) {
      for (const auto& body : node.control->bodies) {
        body->own_constants();
      }
    }

    Step step{.kind = StepInfo::Kind::kControlFlow,
              .late = std::make_unique<LateRule>(LateRule{without_ports(node)}),
              .description = node.describe(),
              .sources = {node.sources.begin(), node.sources.end()}};

    for (const ir::Value* input : node.inputs) {
      step.inputs.push_back(input != nullptr ? plain_slot(*input) : kNoSlot);
    }
    for (const ir::Value* output : node.outputs) {
      // Integers that leave a body are mostly counts and sizes, which the host will want.
      const bool on_device = output != nullptr && !planning_.config.device.is_cpu() &&
                             !output->boxed_type && is_float(output->dtype);
      step.outputs.push_back(output != nullptr
                                 ? add_slot(*output, {output->dtype, &Layout::linear(), on_device})
                                 : kNoSlot);
    }
    add_step(std::move(step));
    release_constants(node);
  }

  void add_output(const ir::Value& value) { program_.output_slots.push_back(plain_slot(value)); }

 private:
  void initialize(Choice& choice, Step& step) {
    const std::vector<Operand> operands = operands_of(step);
    const bool tunes =
        !choice.tactic && planning_.config.optimize && program_.may_tune && !step.late;
    if (choice.tactic) {
      step.tactic = *choice.tactic;
    } else if (tunes && can_be_timed(step, operands, choice.plugin.on_device())) {
      step.tactic = tuner_.best_tactic(choice, operands);
    }

    planning_.weights.expect_lasting(true);
    SoloCall(planning_, *choice.node, choice.plugin, operands, step.tactic)
        .initialize(choice.saved_state);
    planning_.weights.expect_lasting(false);

    if (choice.plugin.traits().has_tactic_for_each_shape) {
      step.sized_tactics = std::move(choice.sized_tactics);
      if (!step.tactic.empty()) {
        step.sized_tactics = {{result_size(operands, step.inputs.size()), step.tactic}};
      } else if (tunes && program_.depth == 0) {
        tune_at_likely_sizes(choice, step);
      }
    }
  }

  void tune_at_likely_sizes(Choice& choice, Step& step) {
    for (ExpectedSizes& sizes : likely_) {
      const Status status = capture([&] {
        const std::vector<Operand> operands = operands_of(step, sizes);
        if (can_be_timed(step, operands, choice.plugin.on_device()) &&
            is_worth_a_guess(operands, sizes(step.operations), planning_.weights.budget())) {
          step.sized_tactics.emplace(result_size(operands, step.inputs.size()),
                                     tuner_.best_tactic_as_initialised(choice, operands));
        }
      });

      // The sizes are a guess, so they may well be ones that the step cannot take.
      if (!status.ok()) {
        log(LogLevel::kDebug, fmt::format("{}, not tuned: {}", step.description, status.message()));
      }
    }
  }

  // The value in the model's own form, wherever it was computed.
  int plain_slot(const ir::Value& value) {
    const bool on_device = value.producer && slot(slots_of_[value.id][0]).representation.on_device;
    return slot_for(value, {value.dtype, &Layout::linear(), on_device});
  }

  Slot& slot(int index) { return program_.slots[index]; }

  int add_slot(const ir::Value& value, const Representation& representation,
               Slot::Kind kind = Slot::Kind::kActivation) {
    const auto index = static_cast<int>(program_.slots.size());
    program_.slots.push_back({kind, value.name, representation, value.dims, value.boxed_type});
    if (kind != Slot::Kind::kPacked) {
      slots_of_[value.id].push_back(index);
    }
    return index;
  }

  int input_slot(const ir::Value* value, const Port& port) {
    if (value == nullptr) {
      return kNoSlot;
    }
    return port.packed ? add_slot(*value, port, Slot::Kind::kPacked) : slot_for(*value, port);
  }

  int find_slot(const ir::Value& value, const Representation& wanted) {
    for (const int index : slots_of_[value.id]) {
      if (slot(index).representation == wanted) {
        return index;
      }
    }
    return kNoSlot;
  }

  int slot_for(const ir::Value& value, const Representation& wanted) {
    if (const int existing = find_slot(value, wanted); existing != kNoSlot) {
      return existing;
    }
    if (value.constant) {
      return add_constant(value, wanted);
    }

    int current = value.producer ? slots_of_[value.id][0] : source_slot(value, wanted.on_device);
    for (Conversion& conversion :
         find_route(planning_, value, slot(current).representation, wanted)) {
      const int existing = find_slot(value, conversion.to);
      current =
          existing != kNoSlot ? existing : add_conversion(value, current, std::move(conversion));
    }
    return current;
  }

  // The runtime puts inputs and elements on whichever side they are wanted.
  int source_slot(const ir::Value& value, bool on_device) {
    const Representation plain{value.dtype, &Layout::linear(), on_device};
    if (const int existing = find_slot(value, plain); existing != kNoSlot) {
      return existing;
    }

    const int index =
        add_slot(value, plain, value.elements ? Slot::Kind::kElements : Slot::Kind::kInput);
    if (value.elements) {
      slot(index).elements = *value.elements;
    } else {
      slot(index).input = input_places_.at(&value);
    }
    return index;
  }

  int add_conversion(const ir::Value& value, int from, Conversion conversion) {
    const int to = add_slot(value, conversion.to);
    Step step{.kind = StepInfo::Kind::kCopy,
              .inputs = {from},
              .outputs = {to},
              .description = fmt::format("the copy of '{}'", value.name)};

    if (conversion.converter) {
      step.kind = StepInfo::Kind::kConversion;
      step.precision = conversion.node->precision;
      step.description = fmt::format("the conversion of '{}' in the pack {}", value.name,
                                     conversion.converter->creator().pack->name);
      with_context([&] { return step.description; },
                   [&] {
                     SoloCall(planning_, *conversion.node, *conversion.converter, operands_of(step))
                         .initialize();
                   });
      step.plugin = std::move(conversion.converter);
    }
    add_step(std::move(step));
    return to;
  }

  int add_constant(const ir::Value& value, const Representation& wanted) {
    const int index = add_slot(value, wanted, Slot::Kind::kConstant);
    slot(index).constant =
        with_context([&] { return fmt::format("the constant '{}'", value.name); },
                     [&] { return converted_constant(value, wanted); });
    return index;
  }

  Storage converted_constant(const ir::Value& value, const Representation& wanted) {
    const Tensor& original = value.contents();
    Operand current{{value.dtype}, original.shape(), original.storage().slice(0, original.bytes())};

    for (Conversion& conversion : find_route(planning_, value, current.representation, wanted)) {
      Operand next{conversion.to, current.shape};
      if (conversion.converter) {
        next =
            SoloCall(planning_, *conversion.node, *conversion.converter, {current, next}).run()[0];
      } else if (conversion.to.on_device) {
        next.storage = upload(current.storage, planning_.backend);
      } else {
        next.storage = download(current.storage, *planning_.backend);
      }
      current = std::move(next);
    }
    return charged(current.storage, planning_.weights.budget().charge(current.storage.bytes()));
  }

  // Keeps the peak near one copy of the weights: each original goes as its last reader is done.
  void release_constants(const ir::Node& node) {
    for (ir::Value* input : node.inputs) {
      if (input != nullptr && input->constant) {
        input->unload();
        if (++readers_done_[input->id] == input->use_count()) {
          input->constant.reset();
        }
      }
    }
  }

  std::unique_ptr<LateRule> make_late_rule(const ir::Node& node) {
    auto rule = std::make_unique<LateRule>(LateRule{without_ports(node)});

    for (int index = 0; index < std::ssize(node.inputs); ++index) {
      LateRule::Input& input = rule->inputs.emplace_back();
      const ir::Value* value = node.inputs[index];
      if (value == nullptr) {
        continue;
      }

      const auto& needed = node.needed_contents;
      const bool is_small_constant =
          value->constant &&
          byte_size(value->dtype, value->constant->shape).value() <= kRuleConstantBytes;
      const bool has_contents = is_small_constant || value->elements ||
                                std::find(needed.begin(), needed.end(), index) != needed.end();
      input = {value->name, value->dtype, value->dims, value->boxed_type,
               has_contents ? slot_for(*value, {value->dtype}) : kNoSlot};
    }
    return rule;
  }

  std::vector<Operand> operands_of(const Step& step) { return operands_of(step, expected_); }

  std::vector<Operand> operands_of(const Step& step, ExpectedSizes& sizes) {
    std::vector<Operand> operands;
    for (const std::vector<int>* ports : {&step.inputs, &step.outputs}) {
      for (const int index : *ports) {
        operands.push_back(index == kNoSlot
                               ? Operand()
                               : Operand{slot(index).representation, sizes(slot(index).dims),
                                         slot(index).constant});
      }
    }
    return operands;
  }

  // Made-up data will do for arithmetic, but not for the inputs that steer a plugin.
  bool can_be_timed(const Step& step, const std::vector<Operand>& operands, bool on_device) {
    const auto is_timeable = [](const Operand& operand) {
      return !operand.is_present() || (operand.is_sized() && operand.bytes() > 0 &&
                                       operand.representation.dtype != DataType::kString);
    };
    const auto is_computed_from_shapes = [&](int index) {
      return index != kNoSlot && slot(index).kind == Slot::Kind::kElements;
    };
    return std::all_of(operands.begin(), operands.end(), is_timeable) &&
           std::none_of(step.inputs.begin(), step.inputs.end(), is_computed_from_shapes) &&
           !(on_device && reads_changing_host_data(step));
  }

  bool reads_changing_host_data(const Step& step) {
    return std::any_of(step.inputs.begin(), step.inputs.end(), [&](int index) {
      return index != kNoSlot && !slot(index).representation.on_device &&
             (slot(index).kind == Slot::Kind::kInput ||
              slot(index).kind == Slot::Kind::kActivation);
    });
  }

  void add_step(Step step) {
    if (step.plugin && !planning_.config.device.is_cpu()) {
      step.waits_for_device = !step.plugin->on_device() || reads_changing_host_data(step);
      step.recordable = step.plugin->is_recordable() && !step.waits_for_device && !step.late;
    }
    program_.steps.push_back(std::move(step));
  }

  const Planning& planning_;
  Program& program_;
  ExpectedSizes expected_;
  std::vector<ExpectedSizes> likely_;
  Tuner tuner_;
  std::vector<std::vector<int>> slots_of_;  // For each value; the first is the one produced.
  std::vector<size_t> readers_done_;
  std::unordered_map<const ir::Value*, int> input_places_;
};

}  // namespace

void lower(const Planning& planning, std::vector<Choice> choices, Program& program) {
  Lowering lowering(planning, program);
  size_t next = 0;
  for (const ir::Node* node : planning.graph.nodes()) {
    if (node->control) {
      lowering.add_control_flow(*node);
    } else {
      lowering.add_operator(std::move(choices[next]), next, choices.size());
      ++next;
    }
  }
  for (const ir::Graph::Output& output : planning.graph.outputs) {
    lowering.add_output(*output.value);
  }
}

}  // namespace mini_infer
