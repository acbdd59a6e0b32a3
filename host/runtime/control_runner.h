// Runs one If, Loop or Scan, or the rest of a graph that had to wait for a rank.
#pragma once

#include "host/runtime/body_runner.h"
#include "host/runtime/stacking.h"

namespace mini_infer {

class ControlRunner {
 public:
  ControlRunner(Frame& frame, const Step& step);

  void run(StepWatcher* watcher);

 private:
  using Values = std::vector<Datum>;

  Values run_if(Values inputs);
  Values run_loop(Values inputs);
  Values run_scan(Values inputs, std::optional<int64_t> length = {});
  Values run_batched_scan(Values inputs);

  // Takes one turn's results: the carried ones become arguments, and the others are stacked.
  void take_turn(std::span<const Datum> results, std::span<Datum> carried,
                 std::vector<Stack>& stacks);

  Tensor empty_stack(size_t output, size_t body_output, Control::Axis along);
  Tensor on_host(const Datum& value);

  template <class T>
  T scalar_of(const Datum& value, const char* role);

  void keep(int output, const Datum& value);

  Frame& frame_;
  const Step& step_;
  const Control& control_;
  std::deque<BodyRunner> bodies_;
  StepWatcher* watcher_ = nullptr;  // This run's.
};

}  // namespace mini_infer
