#include "frontends/validator/extraction.h"

#include <set>

#include "frontends/validator/specimen.h"
#include "host/planner/analysis.h"
#include "host/planner/candidates.h"
#include "host/planner/control.h"
#include "host/planner/graph_builder.h"
#include "host/planner/rewriting.h"
#include "host/planner/shape_origin.h"
#include "host/registry/function_calls.h"

namespace mini_infer::validator {
namespace {

using TensorMap = std::map<std::string, Tensor>;

// For a size that only a run can tell.
constexpr int64_t kAnySize = 5;

Probe::Input data_for(const ir::Value* value, const DimPool& dims, const TensorMap& inputs) {
  if (value == nullptr) {
    return {};
  }
  if (value->constant) {
    return {coarsened(value->contents()), true};
  }
  if (const auto given = inputs.find(value->name); given != inputs.end() && !value->producer) {
    return {coarsened(given->second)};
  }

  Evaluator evaluate(dims, [](int /*symbol*/) { return kAnySize; });
  const Shape shape = evaluate(value->dims);
  if (value->elements) {
    return {tensor_of_elements(value->dtype, shape, evaluate(*value->elements))};
  }
  return {random_tensor(value->dtype, shape, value->id)};
}

Probe without_ports(const ir::Node& node, const std::string& device) {
  Probe probe{.node = node, .device = device};
  probe.node.inputs.clear();
  probe.node.outputs.clear();
  return probe;
}

std::string fingerprint(const Probe& probe) {
  std::string text = probe.node.op.to_string() + probe.device + probe.describe();
  for (const auto& [name, field] : probe.node.fields) {
    text += name + field->fingerprint();
  }
  return text;
}

bool contradicts(const Tensor& answer, const ir::Value& value) {
  const auto may_be = [](Dim dim, int64_t size) { return !is_number(dim) || dim.number == size; };
  return !value.boxed_type &&
         (value.dtype != answer.dtype() || !std::ranges::equal(value.dims, answer.shape(), may_be));
}

class Extractor {
 public:
  explicit Extractor(const Environment& environment) : environment_(environment) {}

  Extraction extract(const Sample& sample) && {
    Graph model = with_calls_for_packs(sample.model, environment_.registry).value_or(sample.model);
    for (TensorInfo& input : model.inputs) {
      if (const auto given = sample.inputs.find(input.name); given != sample.inputs.end()) {
        input.shape.assign(given->second.shape().begin(), given->second.shape().end());
        input.has_rank = true;
      }
    }
    visit(model, sample.inputs, sample.answers);
    return std::move(result_);
  }

 private:
  void visit(const Graph& model, const TensorMap& inputs, const TensorMap& answers) {
    ir::Graph graph = build_graph(model, environment_.config);
    WeightStore weights(environment_.backend);
    const Planning planning = environment_.planning(graph, weights);

    const Status status = capture([&] { analyse_graph(planning); });
    if (status.ok()) {
      compare_shapes(graph, answers);
      rewrite_graph(planning);
      fold_remaining(planning);
    } else if (!blame_failure(graph, status)) {
      status.check();
    }

    for (const ir::Node* node : graph.nodes()) {
      if (node->control) {
        visit_bodies(*node->control);
      } else if (is_inferred(*node)) {
        add(*node, *graph.dims, inputs);
      }
    }
  }

  // One that does not fit its inputs is an error only once a run reaches it.
  void visit_bodies(const Control& control) {
    for (const auto& body : control.bodies) {
      if (control.kind != Control::Kind::kRest && body->program().ok()) {
        Graph graph = body->graph();
        graph.inputs = body->signature();
        visit(graph, {}, {});
      } else if (control.kind == Control::Kind::kRest) {
        add_unplanned(body->graph());
      }
    }
  }

  // What follows a value of unknown rank is planned only by a run.
  void add_unplanned(const Graph& rest) {
    for (const Node& node : rest.nodes) {
      const ir::Node named{
          .name = node.name, .op = {node.domain, node.op_type}, .version = node.version};
      for (const std::string& device : devices_for(named)) {
        add_boxed(without_ports(named, device));
      }
    }
  }

  static bool is_inferred(const ir::Node& node) {
    return node.schema != nullptr && std::ranges::all_of(node.outputs, [](const ir::Value* output) {
             return output == nullptr || output->dtype != DataType::kUndefined;
           });
  }

  bool blame(const std::vector<ir::Value*>& values, const std::string& evidence) {
    const ir::Value* origin = nearest_foreign_shape(values);
    if (origin == nullptr || origin->producer->schema->pack != &environment_.pack) {
      return false;
    }
    result_.wrong_rule = {
        origin->producer->describe(),
        fmt::format("its shape rule gives {}, and then {}", type_and_shape(*origin), evidence)};
    return true;
  }

  bool blame_failure(ir::Graph& graph, const Status& status) {
    const std::vector<ir::Node*> nodes = graph.nodes();
    const auto failed = std::ranges::find_if(
        nodes, [](const ir::Node* node) { return !node->control && !is_inferred(*node); });

    const std::string first_line = status.message().substr(0, status.message().find('\n'));
    return status.code() == StatusCode::kInvalidArgument && failed != nodes.end() &&
           blame((*failed)->inputs, first_line);
  }

  void compare_shapes(const ir::Graph& graph, const TensorMap& answers) {
    for (const auto& [name, value] : graph.outputs) {
      const auto answer = answers.find(name);
      if (answer != answers.end() && contradicts(answer->second, *value)) {
        blame({value}, fmt::format("the output '{}' is {}, where the case has {}{}", name,
                                   type_and_shape(*value), name_of(answer->second.dtype()),
                                   to_string(answer->second.shape())));
      }
    }
  }

  std::set<std::string> devices_for(const ir::Node& node) const {
    std::set<std::string> devices;
    for (const Creator& creator : environment_.pack.creators) {
      if (creator.op == node.op && environment_.has_device(creator.device)) {
        devices.insert(creator.device);
      }
    }
    return devices;
  }

  void add_boxed(Probe probe) {
    if (seen_.insert(fingerprint(probe)).second) {
      result_.boxed.push_back(std::move(probe));
    }
  }

  void add(const ir::Node& node, const DimPool& dims, const TensorMap& inputs) {
    for (const std::string& device : devices_for(node)) {
      Probe probe = without_ports(node, device);
      if (node.has_boxes()) {
        const auto candidate = find_candidate(environment_.registry, node, device);
        if (candidate && candidate->plugin.creator().pack == &environment_.pack) {
          add_boxed(std::move(probe));
        }
        continue;
      }

      // The size that stands in for an unknown one may make no sense.
      const Status status = capture([&] {
        for (const ir::Value* input : node.inputs) {
          probe.inputs.push_back(data_for(input, dims, inputs));
        }
      });
      for (const ir::Value* output : node.outputs) {
        probe.outputs.push_back(output != nullptr);
      }

      if (status.ok() && seen_.insert(fingerprint(probe)).second) {
        if (const auto specimen = Specimen::make(environment_, probe, {})) {
          result_.probes.push_back(specimen->probe());
        }
      }
    }
  }

  const Environment& environment_;
  Extraction result_;
  std::set<std::string> seen_;
};

}  // namespace

Extraction extract_nodes(const Environment& environment, const Sample& sample) {
  return Extractor(environment).extract(sample);
}

}  // namespace mini_infer::validator
