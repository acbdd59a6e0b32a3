#include "host/planner/control_flow.h"

#include "host/planner/control_node.h"
#include "host/planner/loop_analysis.h"

namespace mini_infer {
namespace {

// Models choose a branch by their inputs' sizes or settings, so the other may well not fit them.
std::vector<Outline> analyse_if(const Planning& planning, const ir::Node& node, Control& control) {
  control.kind = Control::Kind::kIf;
  require_count("the number of its inputs is", own_input_count(node), 1, 1);
  require_scalar(&required_input(node, 0), DataType::kBool);
  const size_t count = body_of(node, "then_branch").outputs.size();
  require_count("the number of else_branch's outputs is",
                body_of(node, "else_branch").outputs.size(), count, count);

  SignatureWriter writer;
  std::optional<std::vector<Outline>> results;
  for (const char* role : {"then_branch", "else_branch"}) {
    BodyDraft draft(*planning.platform, node, role, {}, writer);
    control.bodies.push_back(draft.finish());

    if (draft.status().ok() && results) {
      std::ranges::transform(*results, draft.results(), results->begin(), either);
    } else if (draft.status().ok()) {
      results = draft.results();
    }
  }

  if (!results) {
    control.bodies[0]->program().status().check();
  }
  return results.value();
}

void set_output(ir::Graph& graph, ir::Node& node, ir::Value& output, const Outline& result) {
  output.dtype = result.dtype;
  output.boxed_type = result.boxed_type;
  for (const std::optional<Dim>& dim : result.dims) {
    output.dims.push_back(dim ? *dim : node.add_late_dim(*graph.dims));
  }
}

// The bodies have taken them for themselves.
void drop_captured_constants(ir::Graph& graph, ir::Node& node) {
  std::vector<ir::Value*> inputs = node.inputs;
  const auto is_constant = [](const ir::Value* input) { return input->constant.has_value(); };
  inputs.erase(std::remove_if(inputs.begin() + own_input_count(node), inputs.end(), is_constant),
               inputs.end());
  graph.set_inputs(node, std::move(inputs));
}

}  // namespace

const Graph* decided_branch(const ir::Node& node) {
  const ir::Value* condition = own_input_count(node) == 1 ? node.inputs[0] : nullptr;
  if (node.op.type != "If" || condition == nullptr || !condition->constant ||
      condition->dtype != DataType::kBool || condition->contents().size() != 1) {
    return nullptr;
  }

  const bool holds = condition->contents().elements<bool>()[0];
  const Graph& branch = body_of(node, holds ? "then_branch" : "else_branch");
  require_count("the number of its branch's inputs is", branch.inputs.size(),
                node.inputs.size() - 1, node.inputs.size() - 1);
  require_count("the number of its outputs is", node.outputs.size(), 0, branch.outputs.size());
  return &branch;
}

void analyse_control_flow(const Planning& planning, ir::Node& node) {
  Control control;
  const std::vector<Outline> results = node.op.type == "If" ? analyse_if(planning, node, control)
                                                            : analyse_loop(planning, node, control);

  require_count("the number of its outputs is", node.outputs.size(), 0, results.size());
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    if (node.outputs[index] != nullptr) {
      set_output(planning.graph, node, *node.outputs[index], results[index]);
    }
  }

  drop_captured_constants(planning.graph, node);
  node.bodies.clear();
  node.control = std::make_shared<Control>(std::move(control));
}

}  // namespace mini_infer
