#include "host/planner/duplicates.h"

#include "host/core/error.h"
#include "host/registry/pack.h"

namespace mini_infer {
namespace {

bool may_merge(const ir::Node& node) {
  // A tensor's fingerprint leaves out its contents.
  const auto holds_tensor = [](const auto& entry) {
    return entry.second->view().type == MI_FIELD_TENSOR;
  };
  const auto is_ordinary = [](const ir::Value* output) {
    return output != nullptr && !output->is_graph_output();
  };
  return !node.is_late() && (node.schema->table.flags & MI_SCHEMA_RANDOM) == 0 &&
         node.quantizations.empty() && std::ranges::none_of(node.fields, holds_tensor) &&
         std::ranges::all_of(node.outputs, is_ordinary);
}

std::string text_of(const std::vector<Dim>& dims) {
  std::string text;
  for (const Dim dim : dims) {
    text += fmt::format("{}@{},", dim.number, static_cast<const void*>(dim.expression));
  }
  return text;
}

// Exporters write a number or a list of sizes again for each of its readers.
std::string identity_of(const ir::Value* value) {
  if (value == nullptr) {
    return "";
  }

  const std::string type = fmt::format("{}[{}]", name_of(value->dtype), text_of(value->dims));
  if (value->constant && value->dtype != DataType::kString &&
      std::ranges::all_of(value->constant->shape, [](int64_t size) { return size == 1; })) {
    const Tensor& one = value->contents();
    return type + "=" + std::string(static_cast<char*>(one.data()), one.bytes());
  }
  return value->elements ? type + text_of(*value->elements) : std::to_string(value->id);
}

std::vector<std::string> work_of(const ir::Node& node) {
  std::vector<std::string> work = {
      node.op.to_string(), node.pinned_pack,
      fmt::format("{} {} {} {}", node.version, static_cast<int>(node.precision), node.inputs.size(),
                  node.outputs.size())};
  std::ranges::transform(node.inputs, std::back_inserter(work), identity_of);
  for (const auto& [name, field] : node.fields) {
    work.insert(work.end(), {name, field->fingerprint()});
  }
  return work;
}

}  // namespace

void merge_duplicates(ir::Graph& graph) {
  std::map<std::vector<std::string>, ir::Node*> firsts;

  for (ir::Node* node : graph.nodes()) {
    if (!node->linked || !may_merge(*node)) {
      continue;
    }
    ir::Node* first = firsts.try_emplace(work_of(*node), node).first->second;
    if (first == node) {
      continue;
    }

    for (size_t index = 0; index < node->outputs.size(); ++index) {
      graph.replace_uses(*node->outputs[index], *first->outputs[index]);
    }
    first->sources.splice(first->sources.end(), node->sources);
    graph.remove(*node);
  }
}

}  // namespace mini_infer
