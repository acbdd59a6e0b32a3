#include "host/runtime/executor.h"

#include "host/runtime/control_runner.h"
#include "host/runtime/late_step.h"

namespace mini_infer {
namespace {

constexpr size_t kMaxPreparedSegments = 64;

}  // namespace

Executor::Executor(const Program& program, ContextResources& resources)
    : frame_(program, resources),
      binder_(frame_),
      prepared_(program.segments.size()),
      output_copies_(program.outputs.size()) {}

Executor::~Executor() = default;

void Executor::reserve(const std::vector<int64_t>& symbols) {
  frame_.reset();
  std::copy(symbols.begin(), symbols.end(), frame_.symbols.begin());
  prepared(0).reserve();
}

void Executor::set_inputs(std::span<const Datum> inputs) {
  frame_.reset();
  binder_.bind(inputs);
}

PreparedSegment& Executor::prepared(size_t segment) {
  std::list<PreparedSegment>& recent = prepared_[segment];
  const auto found = std::ranges::find_if(recent, &PreparedSegment::suits_present_symbols);
  if (found != recent.end()) {
    recent.splice(recent.begin(), recent, found);
    return recent.front();
  }

  if (recent.size() == kMaxPreparedSegments) {
    frame_.resources.stream().synchronize();
    recent.pop_back();
  }
  return recent.emplace_front(frame_, frame_.program.segments[segment]);
}

void Executor::run_steps(StepWatcher* watcher) {
  const Program& program = frame_.program;

  for (size_t index = 0; index < program.segments.size(); ++index) {
    const Segment& segment = program.segments[index];
    if (!segment.is_late) {
      prepared(index).run(watcher);
    } else if (watcher != nullptr) {
      watch_late_step(segment.first_step, *watcher);
    } else {
      run_late_step(segment.first_step);
    }
  }
}

void Executor::watch_late_step(int index, StepWatcher& watcher) {
  std::deque<TensorView> views;
  std::vector<const mi_tensor*> outputs;

  watcher.watch(index, [&] {
    run_late_step(index);

    Evaluator evaluate = frame_.evaluator();
    for (const int slot : frame_.program.steps[index].outputs) {
      outputs.push_back(nullptr);
      if (slot != kNoSlot && !frame_.program.slots[slot].boxed_type) {
        const Slot& output = frame_.program.slots[slot];
        outputs.back() =
            views
                .emplace_back(output.representation.dtype, evaluate(output.dims),
                              output.representation.layout->name.c_str(), frame_.held(slot).data())
                .get();
      }
    }
    return StepWatcher::Outputs(outputs);
  });
}

void Executor::run_late_step(int index) {
  const Step& step = frame_.program.steps[index];
  frame_.resources.check_cancelled();
  frame_.resources.stream().synchronize();
  ++frame_.resources.report.unrecorded_steps;

  with_context([&] { return step.description; },
               [&] {
                 if (step.plugin) {
                   run_late_plugin(frame_, index);
                   return;
                 }
                 std::unique_ptr<ControlRunner>& runner = controls_[index];
                 if (!runner) {
                   runner = std::make_unique<ControlRunner>(frame_, step);
                 }
                 runner->run();
               });
}

Datum Executor::take_output(int index, bool on_device, const Tensor& bound) {
  ContextResources& resources = frame_.resources;
  const int slot = frame_.program.output_slots[index];

  Evaluator evaluate = frame_.evaluator();
  Datum result = frame_.datum_of(slot, evaluate);
  const auto* tensor = std::get_if<Tensor>(&result);
  if (bound && (!tensor || bound.dtype() != tensor->dtype() || bound.shape() != tensor->shape())) {
    refuse("the output '{}' is {}, but is bound to {}{}", frame_.program.outputs[index].name,
           tensor ? name_of(tensor->dtype()) + to_string(tensor->shape()) : "no tensor",
           name_of(bound.dtype()), to_string(bound.shape()));
  }
  if (tensor == nullptr) {
    return result;
  }

  // A result on the device is copied, so that the recorded steps can keep writing to one address.
  const bool from_device = is_on_device(tensor->storage());
  const bool is_ours = frame_.program.slots[slot].kind == Slot::Kind::kActivation;
  if (!bound && is_ours && !from_device && !on_device) {
    return result;
  }

  const Storage& destination =
      bound ? bound.storage()
            : output_copies_[index][on_device].acquire(resources, tensor->bytes(), on_device);
  if (!from_device) {
    resources.stream().synchronize();
  }
  resources.copy(destination, tensor->storage(), tensor->bytes());

  // The source may be elements that were made for this copy alone.
  if (!from_device && is_on_device(destination)) {
    resources.stream().synchronize();
  }
  return Tensor::create(tensor->dtype(), tensor->shape(), destination).value();
}

void Executor::describe_run(RunTimes& times) const {
  const Program& program = frame_.program;
  Evaluator evaluate = frame_.evaluator();

  for (const Step& step : program.steps) {
    double& operations = times.step_operations.emplace_back(step.operations.empty() ? 0 : 1);
    for (const Dim factor : step.operations) {
      operations *= static_cast<double>(evaluate(factor));
    }

    std::vector<Shape>& shapes = times.step_shapes.emplace_back();
    for (const std::vector<int>* ports : {&step.inputs, &step.outputs}) {
      for (const int slot : *ports) {
        if (slot != kNoSlot) {
          shapes.push_back(evaluate(program.slots[slot].dims));
        }
      }
    }
  }

  for (const std::list<PreparedSegment>& recent : prepared_) {
    if (!recent.empty()) {
      recent.front().list_arena(times.arena);
    }
  }
}

}  // namespace mini_infer
