#pragma once

#include "mini_infer/config/run_config.h"
#include "mini_infer/runtime/inference_plan.h"

namespace mini_infer {

// A model on one device or several, which any number of threads may run at once. Each run borrows a
// context from the replica that has the least to do.
class MINI_INFER_API Session {
 public:
  // A stream of a device's own API, such as a cudaStream_t for the device type "cuda".
  struct NativeStream {
    std::string device_type;
    void* handle = nullptr;
  };

  struct Request {
    std::vector<std::pair<std::string, Datum>> inputs;
    std::vector<std::string> outputs;  // If empty, all that do not go into the state.
    State* state = nullptr;
    bool keeps_outputs_on_device = false;

    // On a device of its type, the run comes after the work that is queued there.
    std::optional<NativeStream> after;

    // See ExecutionContext::set_cancellation.
    std::function<bool()> is_cancelled;

    // For this run alone. See ExecutionContext::bind_output.
    std::vector<std::pair<std::string, Tensor>> bound_outputs;

    // See ExecutionContext::execute_timed. Such a run has no state, and comes after no stream.
    bool times_each_step = false;
  };

  struct Response {
    std::vector<Datum> outputs;
    Device device;
    RunReport report;

    // If each step was timed.
    std::vector<StepInfo> steps;
    RunTimes times;
  };

  // Plans the config's model, or loads its plan file, for each of the config's devices.
  static Result<Session> open(const RunConfig& config);
  static Result<Session> open(const Graph& graph, const RunConfig& config);

  // At least one plan, and all of one model.
  explicit Session(const std::vector<InferencePlan>& replicas, ModelInfo info = {});

  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  // Returns when the outputs are ready. A state, or a tensor in a device's memory, decides where.
  Result<Response> run(const Request& request) const;

  // It stays with one replica. The replicas take turns.
  State create_state() const;

  // Frees all but the weights, the states and what running calls use.
  void release_memory() const;

  // The first replica's.
  const InferencePlan& plan() const;

  std::vector<InferencePlan> replicas() const;
  const ModelInfo& info() const;

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace mini_infer
