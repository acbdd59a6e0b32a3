// Looks at a run step by step. A watched run replays no recording.
#pragma once

#include <list>
#include <span>

#include "host/runtime/context_resources.h"

namespace mini_infer {

class Executor;

class StepWatcher {
 public:
  virtual ~StepWatcher() = default;

  // `run` queues the step and returns its outputs: null for one that is left out or is no tensor.
  using Outputs = std::span<const mi_tensor* const>;
  virtual void watch(int step, const std::function<Outputs()>& run) = 0;

  // Runs a body of the step that is being watched. By default, unwatched.
  virtual void run_body(const std::shared_ptr<const Program>& body, Executor& executor);
};

// Times each step on the device's clock, and names it for the device's profiler.
class StepTimer : public StepWatcher {
 public:
  StepTimer(std::shared_ptr<const Program> program, Stream& stream)
      : program_(std::move(program)), stream_(stream) {}

  void watch(int step, const std::function<Outputs()>& run) override;
  void run_body(const std::shared_ptr<const Program>& body, Executor& executor) override;

  // Once the stream has finished the run that was watched. A step that did not run took no time.
  void add_run(const Executor& executor);
  RunTimes times() const;

 private:
  struct Interval {
    int step;
    Stream::Object start;
    Stream::Object stop;
    double own_seconds;  // What the timers of its bodies spent on adding up.
  };

  std::shared_ptr<const Program> program_;
  Stream& stream_;
  std::vector<Interval> intervals_;
  RunTimes sums_;
  size_t runs_ = 0;

  int watched_step_ = 0;
  double own_seconds_ = 0;
  std::list<std::pair<int, std::unique_ptr<StepTimer>>> bodies_;  // With their steps.
};

// Hands copies of each step's outputs to a user's function.
class StepReader : public StepWatcher {
 public:
  StepReader(const Program& program, ContextResources& resources, const StepObserver& observer)
      : program_(program), resources_(resources), observer_(observer) {}

  void watch(int step, const std::function<Outputs()>& run) override;

 private:
  Tensor read(const mi_tensor& tensor, bool on_device);

  const Program& program_;
  ContextResources& resources_;
  const StepObserver& observer_;
};

}  // namespace mini_infer
