// A session's runs as Python needs them: without the GIL, open to Ctrl-C, and in DLPack's order.
#pragma once

#include <atomic>

#include "mini_infer/mini_infer.h"

namespace mini_infer::python {

struct StopFlag {
  std::atomic<bool> is_set = false;
};

using Feed = std::vector<std::pair<std::string, Datum>>;

// What only some runs need.
struct RunExtras {
  std::vector<std::pair<std::string, Tensor>> bound_outputs;
  std::optional<uintptr_t> cuda_stream;  // The run comes after it, in place of DLPack's.
  bool times_each_step = false;

  // The run fills these in, if it times its steps.
  std::vector<StepInfo> steps;
  RunTimes times;
};

// Without a graph, the model is the config's.
Session open_session(const RunConfig& config, const Graph* graph);

std::vector<Datum> run_session(const Session& session, std::vector<std::string> outputs, Feed feed,
                               bool keep_on_device, const StopFlag* stop, State* state,
                               RunExtras* extras);

}  // namespace mini_infer::python
