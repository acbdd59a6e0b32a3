#pragma once

#include "mini_infer/runtime/inference_plan.h"

namespace mini_infer::generation {

using Cancellation = std::function<bool()>;

// A plan with one context, whose results stay on the device.
class PlannedGraph {
 public:
  PlannedGraph(const Graph& graph, const EngineConfig& config, const PluginRegistry& registry);

  const InferencePlan& plan() const { return plan_; }
  ExecutionContext& context() { return context_; }

  const TensorInfo* input(const std::string& name) const;

  // These two do nothing for an input that the graph lacks.
  void feed(const std::string& name, const Tensor& tensor);
  void feed_integers(const std::string& name, const Shape& shape,
                     const std::function<int64_t(int64_t row, int64_t column)>& value);

  // Inputs stay as they were fed.
  void run(State* state, const Cancellation& is_cancelled);

 private:
  InferencePlan plan_;
  ExecutionContext context_;
  std::map<std::string, const TensorInfo*> inputs_;
};

}  // namespace mini_infer::generation
