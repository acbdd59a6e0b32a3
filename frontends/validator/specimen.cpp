#include "frontends/validator/specimen.h"

#include <numeric>

#include "host/core/text.h"
#include "host/planner/candidates.h"
#include "host/planner/conversion.h"
#include "host/registry/inference.h"

namespace mini_infer::validator {
namespace {

Shape numbers_in(const std::vector<Dim>& dims) {
  Shape shape;
  for (const Dim dim : dims) {
    shape.push_back(is_number(dim) ? dim.number : -1);
  }
  return shape;
}

std::vector<Dim> dims_of(const Shape& shape) {
  std::vector<Dim> dims(shape.size());
  std::transform(shape.begin(), shape.end(), dims.begin(), number);
  return dims;
}

}  // namespace

std::unique_ptr<Specimen> Specimen::make(const Environment& environment, Probe probe,
                                         const Settings& settings) {
  std::unique_ptr<Specimen> specimen(new Specimen(environment, probe, settings));
  if (!specimen->infer_outputs()) {
    return nullptr;
  }

  // What a run would hand the rule just before the node, it gets here as a constant.
  for (const int input : specimen->node_.needed_contents) {
    if (!std::exchange(probe.inputs[input].is_constant, true)) {
      return make(environment, probe, settings);
    }
  }

  if (specimen->node_.has_boxes()) {
    return nullptr;
  }

  if (probe.device.empty() && probe.converter == nullptr) {
    return specimen;
  }
  specimen->find_formats(settings.pack != nullptr ? *settings.pack : environment.pack);
  return specimen->formats_.empty() ? nullptr : std::move(specimen);
}

Specimen::Specimen(const Environment& environment, Probe probe, const Settings& settings)
    : probe_(std::move(probe)),
      weights_(environment.backend),
      planning_(environment.planning(graph_, weights_)),
      node_(graph_.add_node()) {
  node_.name = probe_.node.name;
  node_.op = probe_.node.op;
  node_.version = probe_.node.version;
  node_.fields = probe_.node.fields;
  node_.quantizations = probe_.node.quantizations;
  node_.precision = settings.precision;

  add_inputs(settings.open_batch);
  for (const bool present : probe_.outputs) {
    node_.outputs.push_back(present ? &graph_.add_value("output") : nullptr);
    if (present) {
      node_.outputs.back()->producer = &node_;
      node_.outputs.back()->graph_outputs = {0};
    }
  }
  graph_.link(node_);
}

void Specimen::add_inputs(bool open_batch) {
  const Dim batch = open_batch ? graph_.dims->add_symbol("batch") : Dim();

  for (const auto& [tensor, is_constant] : probe_.inputs) {
    ir::Value* value = node_.inputs.emplace_back(tensor ? &graph_.add_value("input") : nullptr);
    if (tensor && is_constant) {
      value->become_constant(Constant::of(tensor));
    } else if (tensor) {
      value->dtype = tensor.dtype();
      value->dims = dims_of(tensor.shape());
      if (open_batch && !value->dims.empty() &&
          tensor.shape()[0] == probe_.inputs[0].tensor.shape()[0]) {
        value->dims[0] = batch;
      }
    }
  }
}

bool Specimen::infer_outputs() {
  if (probe_.converter != nullptr) {
    node_.outputs[0]->dtype = probe_.converts_to;
    node_.outputs[0]->dims = node_.inputs[0]->dims;
    return true;
  }

  const Schema& schema = *planning_.registry.find_schema(node_.op, node_.version);
  const auto has_producer = [](const ir::Value* output) { return output && output->producer; };

  // A rule knows a quantised node only as the float node that it stands for.
  const auto retype_quantized = [&](bool as_stored) {
    size_t port = 0;
    for (const std::vector<ir::Value*>* values : {&node_.inputs, &node_.outputs}) {
      for (ir::Value* value : *values) {
        if (const mi_quantization* stored = node_.quantizations.at_port(port++)) {
          value->dtype = as_stored ? static_cast<DataType>(stored->dtype) : DataType::kFloat32;
        }
      }
    }
  };
  retype_quantized(false);
  const Status status = capture([&] { infer(node_, schema, *graph_.dims); });
  retype_quantized(true);

  return status.ok() && std::any_of(node_.outputs.begin(), node_.outputs.end(), has_producer);
}

void Specimen::find_formats(const Pack& pack) {
  if (probe_.converter != nullptr) {
    creator_ = probe_.converter;
    if (const std::optional<Plugin> plugin = Plugin::create(*creator_, node_)) {
      formats_ = plugin->formats(node_, planning_.registry);
    }
    std::erase_if(formats_, [&](const Format& format) {
      return format.inputs[0].dtype != node_.inputs[0]->dtype ||
             format.outputs[0].dtype != probe_.converts_to;
    });
    return;
  }

  node_.pinned_pack = pack.name;
  const auto candidate =
      capture([&] { return find_candidate(planning_.registry, node_, probe_.device); });
  if (candidate.status().code() != StatusCode::kInvalidArgument && candidate.value() &&
      candidate.value()->plugin.creator().pack == &pack) {
    creator_ = &candidate.value()->plugin.creator();
    formats_ = candidate.value()->formats;
  }
}

const Format& Specimen::finest_format() const {
  return *std::min_element(formats_.begin(), formats_.end(), [&](const Format& a, const Format& b) {
    return tolerance_of(a, node_.precision) < tolerance_of(b, node_.precision);
  });
}

bool Specimen::is_repeatable() const {
  return node_.schema == nullptr || (node_.schema->table.flags & MI_SCHEMA_RANDOM) == 0;
}

int64_t Specimen::largest_output() const {
  int64_t largest = 0;
  for (const ir::Value* output : node_.outputs) {
    const Shape shape = output != nullptr ? numbers_in(output->dims) : Shape();
    largest =
        std::max(largest, std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
  }
  return largest;
}

Plugin Specimen::new_plugin() const {
  std::optional<Plugin> plugin = Plugin::create(*creator_, node_);
  if (!plugin) {
    fail(StatusCode::kRuntime, "it declines a node that it has taken before");
  }
  return *plugin;
}

std::vector<Operand> Specimen::operands(const Format& format) const {
  std::vector<Operand> operands(node_.inputs.size() + node_.outputs.size());

  for (size_t index = 0; index < node_.inputs.size(); ++index) {
    if (const ir::Value* input = node_.inputs[index]) {
      const Tensor& tensor = probe_.inputs[index].tensor;
      const Port& port = format.inputs[index];
      const Operand plain{{tensor.dtype()}, tensor.shape(), tensor.storage()};
      operands[index] = {port, numbers_in(input->dims),
                         port.packed ? Storage() : convert(plain, port).storage};
    }
  }
  for (size_t index = 0; index < node_.outputs.size(); ++index) {
    if (const ir::Value* output = node_.outputs[index]) {
      operands[node_.inputs.size() + index] = {format.outputs[index], numbers_in(output->dims)};
    }
  }
  return operands;
}

std::vector<Shape> Specimen::output_shapes_at(int64_t batch) const {
  Evaluator evaluate(*graph_.dims, [batch](int symbol) { return symbol == 0 ? batch : -1; });
  std::vector<Shape> shapes;
  shapes.reserve(node_.outputs.size());
  for (const ir::Value* output : node_.outputs) {
    shapes.push_back(output != nullptr ? evaluate(output->dims) : Shape());
  }
  return shapes;
}

Results Specimen::decode(const std::vector<Operand>& outputs) const {
  Results results(outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (const ir::Value* output = node_.outputs[index]) {
      const Operand plain = convert(outputs[index], {output->dtype});
      results[index] = Tensor::create(output->dtype, plain.shape, plain.storage).value();
    }
  }
  return results;
}

// Both ends are in host memory, whatever they say.
Operand Specimen::convert(Operand operand, Representation to) const {
  operand.representation.on_device = to.on_device = false;

  ir::Value value;
  value.name = "a tensor";
  value.dtype = operand.representation.dtype;
  value.dims = dims_of(operand.shape);

  for (Conversion& conversion : find_route(planning_, value, operand.representation, to)) {
    Operand next{conversion.to, operand.shape};
    if (conversion.converter) {
      next = SoloCall(planning_, *conversion.node, *conversion.converter, {operand, next}).run()[0];
    } else if (conversion.to.on_device) {
      next.storage = upload(operand.storage, planning_.backend);
    } else {
      next.storage = download(operand.storage, *planning_.backend);
    }
    operand = std::move(next);
  }
  return operand;
}

std::string label_of(const Format& format) {
  const auto list = [](const std::vector<Port>& ports) {
    return join(ports, ", ", [](const Port& port) {
      return port.packed                          ? "packed"
             : port.dtype == DataType::kUndefined ? "none"
                                                  : port.to_string();
    });
  };
  return list(format.inputs) + " to " + list(format.outputs);
}

}  // namespace mini_infer::validator
