#pragma once

#include "mini_infer/backends/backend.h"
#include "mini_infer/registry/plugin_registry.h"
#include "mini_infer/runtime/execution_context.h"

namespace mini_infer {

struct StatePair;

// A model made ready for one device. It is immutable, owns the weights, and is cheap to copy and
// safe to share between threads.
class MINI_INFER_API InferencePlan {
 public:
  static Result<InferencePlan> build(const Graph& graph, const EngineConfig& config = {});

  // With packs that are already loaded; the config's pack settings are not read.
  static Result<InferencePlan> build(const Graph& graph, const EngineConfig& config,
                                     const PluginRegistry& registry);

  // The context keeps the plan alive.
  Result<ExecutionContext> create_context() const;

  // One for each stream of requests. It keeps the plan alive.
  State create_state() const;
  bool owns(const State& state) const;

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  std::vector<StepInfo> steps() const;
  size_t weight_bytes() const;
  int threads() const;

  // Allocates tensors on the plan's device.
  std::shared_ptr<Backend> backend() const;

 private:
  friend class PlanFile;

  explicit InferencePlan(std::shared_ptr<const Program> program);

  std::shared_ptr<const Program> program_;
  std::shared_ptr<const std::vector<StatePair>> state_pairs_;
};

}  // namespace mini_infer
