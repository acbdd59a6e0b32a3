#include "host/runtime/executor.h"

#include <deque>

#include "host/runtime/control_runner.h"
#include "host/runtime/late_step.h"

namespace mini_infer {

Executor::Executor(const Program& program, ContextResources& resources)
    : frame_(program, resources),
      inputs_(frame_),
      outputs_(frame_),
      runners_(program.segments.size()) {}

Executor::~Executor() = default;

void Executor::reserve(const std::vector<int64_t>& symbols) {
  frame_.reset();
  std::copy(symbols.begin(), symbols.end(), frame_.symbols.begin());
  runner_of(0).reserve();
}

void Executor::set_inputs(std::span<const Datum> inputs) {
  read_sizes(inputs);
  place_inputs(inputs);
}

void Executor::read_sizes(std::span<const Datum> inputs) {
  frame_.reset();
  inputs_.bind_symbols(inputs);
}

SegmentRunner& Executor::runner_of(size_t segment) {
  std::unique_ptr<SegmentRunner>& runner = runners_[segment];
  if (!runner) {
    runner = std::make_unique<SegmentRunner>(frame_, frame_.program.segments[segment]);
  }
  return *runner;
}

void Executor::run_steps(StepWatcher* watcher) {
  const Program& program = frame_.program;

  for (size_t index = 0; index < program.segments.size(); ++index) {
    const Segment& segment = program.segments[index];
    if (segment.step_count == 0 && segment.guards.empty()) {
      continue;
    }

    if (!segment.is_late) {
      runner_of(index).run(watcher);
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
    run_late_step(index, &watcher);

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

void Executor::run_late_step(int index, StepWatcher* watcher) {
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
                 runner->run(watcher);
               });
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

  for (const std::unique_ptr<SegmentRunner>& runner : runners_) {
    if (runner) {
      runner->list_arena(times.arena);
    }
  }
}

}  // namespace mini_infer
