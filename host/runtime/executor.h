// Runs one program, again and again, in one context.
#pragma once

#include <list>

#include "host/runtime/input_binder.h"
#include "host/runtime/prepared_segment.h"

namespace mini_infer {

class ControlRunner;

class Executor {
 public:
  Executor(const Program& program, ContextResources& resources);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  // Prepares for these values of the inputs' symbols, and allocates what a run at them needs.
  void reserve(const std::vector<int64_t>& symbols);

  // A run is these three in turn, the last for each output. They only queue the device's work.
  void set_inputs(std::span<const Datum> inputs);
  void forget_inputs() { frame_.reset(); }
  void run_steps(StepWatcher* watcher = nullptr);
  Datum take_output(int index, bool on_device, const Tensor& bound = {});

  // Adds the last run's shapes and arena.
  void describe_run(RunTimes& times) const;

 private:
  PreparedSegment& prepared(size_t segment);
  void run_late_step(int index);
  void watch_late_step(int index, StepWatcher& watcher);

  Frame frame_;
  InputBinder binder_;
  std::vector<std::list<PreparedSegment>> prepared_;  // For each segment, the last used first.
  std::map<int, std::unique_ptr<ControlRunner>> controls_;
  std::vector<std::array<Buffer, 2>> output_copies_;  // In host memory, and on the device.
};

}  // namespace mini_infer
