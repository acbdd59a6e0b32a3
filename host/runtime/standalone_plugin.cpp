// A plugin on its own is a plan of one node, so a unit test meets it as a model would.
#include "host/core/error.h"
#include "host/planner/candidates.h"
#include "mini_infer/runtime/inference_plan.h"

namespace mini_infer {
namespace {

std::vector<std::string> without_empty(std::vector<std::string> names) {
  std::erase(names, "");
  return names;
}

}  // namespace

Result<StandalonePlugin> PluginRegistry::create_plugin(Node node, Device device) const {
  return capture([&] {
    const OperatorName op{node.domain, node.op_type};
    if (registry_->find_schema(op, node.version) == nullptr ||
        registry_->creators(op, node.version, device.type).empty()) {
      fail(StatusCode::kNotImplemented, "no loaded pack has version {} of {} for {}\n{}",
           node.version, op.to_string(), device.type, registry_->search_report());
    }

    StandalonePlugin plugin;
    plugin.registry_ = registry_;
    plugin.node_ = std::move(node);
    plugin.device_ = std::move(device);
    return plugin;
  });
}

Result<std::vector<Tensor>> StandalonePlugin::enqueue(const std::vector<Tensor>& inputs) const {
  return capture([&] {
    const std::vector<std::string> names = without_empty(node_.inputs);
    if (inputs.size() != names.size()) {
      refuse("the node names {} inputs, but was given {}", names.size(), inputs.size());
    }

    Graph graph{.outputs = without_empty(node_.outputs), .nodes = {node_}};
    for (size_t index = 0; index < names.size(); ++index) {
      const Shape& shape = inputs[index].shape();
      graph.inputs.push_back({names[index], inputs[index].dtype(), {shape.begin(), shape.end()}});
    }

    const EngineConfig config{
        .device = device_, .cpu_fallback = CpuFallback::kError, .optimize = false};
    const InferencePlan plan =
        InferencePlan::build(graph, config, PluginRegistry(registry_)).value();
    ExecutionContext context = plan.create_context().value();
    for (size_t index = 0; index < names.size(); ++index) {
      context.set_input(names[index], inputs[index]).check();
    }
    context.execute().check();

    std::vector<Tensor> outputs;
    outputs.reserve(graph.outputs.size());
    for (const std::string& name : graph.outputs) {
      outputs.push_back(context.output(name).value());
    }
    return outputs;
  });
}

}  // namespace mini_infer
