#pragma once

#include <string_view>

#include "mini_infer/core/tensor.h"

namespace mini_infer {

class Executor;

struct RunReport {
  size_t arena_bytes = 0;      // Activations and workspace, as planned for these shapes.
  size_t unplanned_bytes = 0;  // The same, if each had memory of its own.
  int recordings = 0;          // Replayed; on CUDA, graphs. A repeated run is recorded.
  int unrecorded_steps = 0;    // Enqueued one by one.
};

struct RunTimes {
  double seconds = 0;                // From the first step to the last, on the device's clock.
  std::vector<double> step_seconds;  // If asked for: one for each of the plan's steps().
};

// The memory and the stream for running a plan. One thread uses it at a time.
class MINI_INFER_API ExecutionContext {
 public:
  ExecutionContext(ExecutionContext&& other) noexcept;
  ExecutionContext& operator=(ExecutionContext&& other) noexcept;
  ~ExecutionContext();

  // The tensor is in host memory or on the plan's device. Each run reads it anew, until it is
  // replaced; no run writes to it.
  Status set_input(std::string_view name, const Tensor& tensor);

  // Forgets every input, so that optional ones have their defaults again.
  void reset_inputs();

  // Runs write the output to this tensor, in host memory or on the plan's device. It must have
  // the output's shape. A default-constructed tensor undoes the binding.
  Status bind_output(std::string_view name, const Tensor& tensor);

  // Returns when the outputs are ready. After a failure the context can run again.
  Status execute();

  // Executes, and times the steps without the copies of inputs and outputs. Timing each step
  // runs them one by one, with no recording.
  Result<RunTimes> execute_timed(bool each_step = false);

  // In host memory unless it was bound. The next run may overwrite the elements.
  Result<Tensor> output(std::string_view name) const;

  RunReport last_run() const;

 private:
  friend class InferencePlan;

  explicit ExecutionContext(std::unique_ptr<Executor> executor);

  std::unique_ptr<Executor> executor_;
};

}  // namespace mini_infer
