#include "frontends/plan_file/plan_check.h"

#include <algorithm>

#include "host/core/elements.h"
#include "host/core/error.h"
#include "host/planner/control.h"
#include "host/registry/inference.h"

namespace mini_infer {
namespace {

void expect(bool holds, const char* otherwise) {
  if (!holds) {
    refuse("{}", otherwise);
  }
}

void check_form(const ir::Value& value) {
  if (value.boxed_type) {
    expect(value.dims.empty() && !value.elements && !value.constant &&
               value.boxed_type->rank >= MI_LATE_RANK && value.boxed_type->rank <= MI_MAX_RANK &&
               (value.boxed_type->is_container() || value.boxed_type->rank == MI_LATE_RANK),
           "a value is of two kinds");
    expect(!is_map(value.boxed_type->kind) || value.boxed_type->rank > 0, "a map has no rank");
    return;
  }

  Shape known;
  for (const Dim dim : value.dims) {
    known.push_back(is_number(dim) ? dim.number : 1);
  }
  byte_size(value.dtype, known).status().check();
  expect(
      !value.elements || (std::ranges::all_of(value.dims, is_number) && !is_opt_in(value.dtype) &&
                          value.elements->size() == element_count(known)),
      "a value has the wrong number of elements");
}

void check_definitions(ir::Graph& graph) {
  std::vector<bool> is_defined(graph.value_count());
  const auto read = [&](const ir::Value& value) {
    check_form(value);
    expect(is_defined[value.id] || value.constant || value.elements, "a value is not defined");
  };
  const auto define = [&](const ir::Value& value) {
    check_form(value);
    expect(!is_defined[value.id] && !value.constant && !value.elements, "a value is defined twice");
    is_defined[value.id] = true;
  };

  for (const ir::Value* input : graph.inputs) {
    define(*input);
  }
  for (const ir::Node* node : graph.nodes()) {
    for (const ir::Value* input : node->inputs) {
      if (input != nullptr) {
        read(*input);
      }
    }
    for (const ir::Value* output : node->outputs) {
      if (output != nullptr) {
        define(*output);
      }
    }
    expect(std::ranges::none_of(node->late_dims, is_number), "a late size is a number");
  }
  for (const ir::Graph::Output& output : graph.outputs) {
    read(*output.value);
  }
}

void check_control(const ir::Node& node) {
  using Kind = Control::Kind;
  const Control& control = *node.control;
  expect(control.bodies.size() == (control.kind == Kind::kIf ? 2 : 1) && control.carried_count >= 0,
         "it has the wrong bodies");

  const bool is_loop = control.kind == Kind::kLoop;
  const bool is_scan = control.kind == Kind::kScan;
  const size_t own_inputs = control.kind == Kind::kIf || (is_scan && control.is_batched) ? 1 : 0;
  const size_t carried = control.carried_count;

  for (const auto& body : control.bodies) {
    const size_t inputs = body->signature().size();
    const size_t outputs = body->graph().outputs.size();
    const size_t results = is_loop || is_scan ? carried + control.stacked.size() : outputs;
    expect(
        node.inputs.size() == own_inputs + inputs && node.outputs.size() <= results &&
            outputs == results + (is_loop ? 1 : 0) && (!is_loop || inputs >= 2 + carried) &&
            (!is_scan || (!control.scanned.empty() && inputs >= carried + control.scanned.size())),
        "its body has other inputs or outputs");
  }
}

// What the rule is to see at a port. It knows nothing of quantisation.
ir::Value* stand_in(const ir::Value& value, const mi_quantization& scales, ir::Graph& scratch) {
  const auto axis = static_cast<size_t>(scales.axis);
  expect(static_cast<mi_dtype>(value.dtype) == scales.dtype && value.dtype != DataType::kString &&
             (scales.count == 1 ||
              (axis < value.dims.size() && value.dims[axis] == number(scales.count))),
         "its scales do not fit");

  ir::Value& real = scratch.add_value(value.name);
  real.dtype = DataType::kFloat32;
  real.dims = value.dims;
  return &real;
}

void check_operator(const Planning& planning, ir::Node& node) {
  node.schema = planning.registry.find_schema(node.op, node.version);
  expect(node.schema != nullptr, "no pack defines it");

  ir::Graph scratch;
  const auto as_real = [&](ir::Value* value, size_t port) {
    const mi_quantization* scales = node.quantizations.at_port(port);
    return value != nullptr && scales != nullptr ? stand_in(*value, *scales, scratch) : value;
  };

  ir::Node fresh{.name = node.name, .op = node.op, .version = node.version, .fields = node.fields};
  for (ir::Value* input : node.inputs) {
    fresh.inputs.push_back(as_real(input, fresh.inputs.size()));
  }
  for (const ir::Value* output : node.outputs) {
    fresh.outputs.push_back(output != nullptr ? &scratch.add_value(output->name) : nullptr);
  }
  std::vector<Guard> guards = infer(fresh, *node.schema, *planning.graph.dims);
  expect(fresh.inputs.size() == node.inputs.size() && fresh.outputs.size() == node.outputs.size(),
         "its last input or output is left out");
  node.fields = fresh.fields;
  node.needed_contents = fresh.needed_contents;

  // A late node's rule runs again with every size, and the runtime holds the plan to its answer.
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    if (const ir::Value* saved = as_real(node.outputs[index], node.inputs.size() + index)) {
      const ir::Value& ruled = *fresh.outputs[index];
      expect(saved->dtype == ruled.dtype && saved->boxed_type == ruled.boxed_type &&
                 (node.is_late() ? saved->dims.size() == ruled.dims.size()
                                 : saved->dims == ruled.dims),
             "its rule gives another type or shape");
    }
  }
  if (!node.is_late()) {
    std::ranges::move(guards, std::back_inserter(planning.graph.guards));
  }
}

}  // namespace

void check_saved_graph(const Planning& planning) {
  check_definitions(planning.graph);
  for (ir::Node* node : planning.graph.nodes()) {
    with_context([&] { return node->describe(); },
                 [&] { node->control ? check_control(*node) : check_operator(planning, *node); });
  }
}

}  // namespace mini_infer
