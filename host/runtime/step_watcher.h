// Looks at a run step by step. A watched run replays no recording.
#pragma once

#include <span>

#include "host/runtime/context_resources.h"

namespace mini_infer {

class StepWatcher {
 public:
  virtual ~StepWatcher() = default;

  // `run` queues the step and returns its outputs: null for one that is left out or is no tensor.
  using Outputs = std::span<const mi_tensor* const>;
  virtual void watch(int step, const std::function<Outputs()>& run) = 0;
};

// Times each step on the device's clock, and names it for the device's profiler.
class StepTimer : public StepWatcher {
 public:
  StepTimer(const Program& program, Stream& stream) : program_(program), stream_(stream) {}

  void watch(int step, const std::function<Outputs()>& run) override;

  // Once the stream has finished. A step that did not run took no time.
  std::vector<double> seconds() const;

 private:
  struct Interval {
    int step;
    Stream::Object start;
    Stream::Object stop;
  };

  const Program& program_;
  Stream& stream_;
  std::vector<Interval> intervals_;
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
