#include "frontends/generation/planned_graph.h"

#include "host/core/error.h"

namespace mini_infer::generation {

PlannedGraph::PlannedGraph(const Graph& graph, const EngineConfig& config,
                           const PluginRegistry& registry)
    : plan_(InferencePlan::build(graph, config, registry).value()),
      context_(plan_.create_context().value()) {
  context_.keep_outputs_on_device(true);
  for (const TensorInfo& input : plan_.inputs()) {
    inputs_[input.name] = &input;
  }
}

const TensorInfo* PlannedGraph::input(const std::string& name) const {
  const auto found = inputs_.find(name);
  return found == inputs_.end() ? nullptr : found->second;
}

void PlannedGraph::feed(const std::string& name, const Tensor& tensor) {
  if (inputs_.contains(name)) {
    context_.set_input(name, tensor).check();
  }
}

void PlannedGraph::feed_integers(const std::string& name, const Shape& shape,
                                 const std::function<int64_t(int64_t, int64_t)>& value) {
  const TensorInfo* info = input(name);
  if (info == nullptr) {
    return;
  }

  const Tensor tensor = Tensor::create(info->dtype, shape).value();
  const auto fill = [&]<class T>(std::span<T> elements) {
    const int64_t columns = shape.back();
    for (int64_t row = 0; row * columns < std::ssize(elements); ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        elements[row * columns + column] = static_cast<T>(value(row, column));
      }
    }
  };

  if (info->dtype == DataType::kInt64) {
    fill(tensor.elements<int64_t>());
  } else if (info->dtype == DataType::kInt32) {
    fill(tensor.elements<int32_t>());
  } else {
    refuse("the input '{}' is {}, but must be int64 or int32", name, to_string(*info));
  }
  feed(name, tensor);
}

void PlannedGraph::run(State* state, const Cancellation& is_cancelled) {
  context_.set_cancellation(is_cancelled);
  const Status status = state != nullptr ? context_.execute(*state) : context_.execute();
  context_.set_cancellation({});
  status.check();
}

}  // namespace mini_infer::generation
