#include "frontends/plan_file/plan_check.h"
#include "frontends/plan_file/saved_plan.h"
#include "host/planner/candidates.h"
#include "host/planner/graph_builder.h"

namespace mini_infer {
namespace {

std::vector<Control::Axis> read_axes(const google::protobuf::RepeatedField<int>& pairs) {
  std::vector<Control::Axis> axes;
  for (int index = 0; index + 1 < pairs.size(); index += 2) {
    axes.push_back({pairs[index], pairs[index + 1] != 0});
  }
  return axes;
}

// Values and nodes get their indices in the file as their ids, by which packed weights are keyed.
class PlanReader {
 public:
  PlanReader(const Planning& planning, const ArchiveReader& archive)
      : planning_(planning), graph_(planning.graph), archive_(archive) {}

  std::vector<Choice> read(const saved::Plan& plan, const Graph& interface) {
    add_inputs(interface);
    for (const saved::Plan::Dim& dim : plan.dims()) {
      dims_.push_back(read_dim(dim));
    }
    for (const saved::Plan::Guard& guard : plan.guards()) {
      graph_.guards.push_back({guard.relation(), dims_.at(guard.a()), dims_.at(guard.b()),
                               guard.message(), guard.node()});
    }
    for (const saved::Plan::Value& value : plan.values()) {
      add_value(value);
    }

    for (const int index : plan.outputs()) {
      graph_.add_output(interface.outputs.at(graph_.outputs.size()), *values_.at(index));
    }

    std::vector<ir::Node*> nodes;
    for (const saved::Plan::Step& step : plan.steps()) {
      nodes.push_back(&add_node(step));
    }
    for (const saved::Plan::Packed& packed : plan.weights()) {
      planning_.weights.offer(
          {packed.pack(), packed.packing(), packed.value(), packed.step(), packed.on_device()},
          [archive = archive_, data = packed.data()] { return archive.load(data); });
    }

    const Status checked = capture([&] { check_saved_graph(planning_); });
    if (!checked.ok()) {
      fail(StatusCode::kNotImplemented, "its steps do not add up ({})", checked.message());
    }

    // A creator may look at a node's neighbours, so these come when the graph is whole.
    std::vector<Choice> choices;
    for (ir::Node* node : nodes) {
      if (!node->control) {
        choices.push_back(read_choice(plan.steps(node->id), *node));
      }
    }
    return choices;
  }

 private:
  // They are the first values, and their sizes the first symbols.
  void add_inputs(const Graph& interface) {
    graph_ = build_graph({.inputs = interface.inputs}, planning_.config);
    values_ = graph_.inputs;
    for (const ir::Value* input : graph_.inputs) {
      for (const Dim dim : input->dims) {
        if (last_symbol(dim) == std::ssize(dims_)) {
          dims_.push_back(dim);
        }
      }
    }
  }

  Dim read_dim(const saved::Plan::Dim& dim) const {
    switch (dim.op()) {
      case kSavedNumber:
        return number(dim.a());
      case kSavedSymbol:
        return graph_.dims->add_symbol(dim.symbol());
      default:
        return apply(dim.op(), dims_.at(dim.a()), dims_.at(dim.b()));
    }
  }

  std::vector<Dim> dims_at(const google::protobuf::RepeatedField<int>& indices) const {
    std::vector<Dim> dims;
    for (const int index : indices) {
      dims.push_back(dims_.at(index));
    }
    return dims;
  }

  std::vector<ir::Value*> values_at(const google::protobuf::RepeatedField<int>& indices) const {
    std::vector<ir::Value*> values;
    for (const int index : indices) {
      values.push_back(index != -1 ? values_.at(index) : nullptr);
    }
    return values;
  }

  void add_value(const saved::Plan::Value& written) {
    ir::Value& value = *values_.emplace_back(&graph_.add_value(written.name()));
    if (written.has_constant()) {
      add_constant(written.constant(), value);
      return;
    }

    value.dtype = static_cast<DataType>(written.dtype());
    value.dims = dims_at(written.dims());

    if (written.boxed_type_size() == 2) {
      value.boxed_type = {checked_enum(written.boxed_type(0), ValueKind::kStringMap),
                          written.boxed_type(1)};
    }
    if (written.has_elements()) {
      value.elements = dims_at(written.elements());
    }
  }

  // One that is saved only in its packed form cannot be loaded.
  void add_constant(const saved::Tensor& written, ir::Value& value) const {
    const Constant constant = read_constant(written, archive_);
    if (written.has_data()) {
      value.become_constant(constant);
      return;
    }
    value.dtype = constant.dtype;
    std::ranges::transform(constant.shape, std::back_inserter(value.dims), number);
    value.constant = constant;
  }

  ir::Node& add_node(const saved::Plan::Step& step) {
    const Node plain = read_node(step.node(), archive_);
    ir::Node& node = graph_.add_node();
    node.name = plain.name;
    node.op = {plain.domain, plain.op_type};
    node.version = plain.version;
    for (const auto& [name, value] : plain.fields) {
      set_field(node.fields, name, value);
    }

    node.order = node.id;
    node.precision = checked_enum(step.precision(), Precision::kBf16);
    node.sources = {step.sources().begin(), step.sources().end()};
    node.late_dims = dims_at(step.late_dims());
    node.operations = dims_at(step.operations());

    for (const saved::Plan::Quantization& each : step.quantizations()) {
      const mi_quantization quantization{sizeof(mi_quantization),
                                         each.dtype(),
                                         each.axis(),
                                         std::min(each.scales_size(), each.zero_points_size()),
                                         each.scales().data(),
                                         each.zero_points().data()};
      node.quantizations.add_port(quantization.count > 0 ? &quantization : nullptr);
    }
    if (step.has_control()) {
      node.control = read_control(step.control());
    }

    node.inputs = values_at(step.inputs());
    node.outputs = values_at(step.outputs());
    for (ir::Value* output : node.outputs) {
      if (output != nullptr) {
        output->producer = &node;
      }
    }
    graph_.link(node);
    return node;
  }

  std::shared_ptr<const Control> read_control(const saved::Plan::Control& written) const {
    Control control{.kind = checked_enum(written.kind(), Control::Kind::kRest),
                    .carried_count = written.carried_count(),
                    .scanned = read_axes(written.scanned()),
                    .stacked = read_axes(written.stacked()),
                    .is_batched = written.is_batched()};

    for (const saved::Graph& body : written.bodies()) {
      const Graph graph = read_graph(body, archive_);
      control.bodies.push_back(std::make_shared<Body>(*planning_.platform, graph, graph.inputs));
      if (control.kind != Control::Kind::kRest) {
        const Body::Planned planned = control.bodies.back()->program();
        if (!is_misfit(planned.status())) {
          planned.status().check();
        }
      }
    }
    return std::make_shared<Control>(std::move(control));
  }

  std::vector<const Creator*> creators_of(const ir::Node& node) const {
    auto creators = planning_.registry.creators(node.op, node.version, planning_.device_type());
    std::ranges::copy(planning_.registry.creators(node.op, node.version, "cpu"),
                      std::back_inserter(creators));
    return creators;
  }

  Choice read_choice(const saved::Plan::Step& step, ir::Node& node) const {
    const auto is_saved = [&](const Format& format) { return format.to_string() == step.format(); };

    for (const Creator* creator : creators_of(node)) {
      const Pack& pack = *creator->pack;
      if (pack.name != step.pack() || creator - pack.creators.data() != step.creator()) {
        continue;
      }
      if (auto candidate = ask_creator(*creator, planning_.registry, node, is_saved)) {
        Choice choice{&node, std::move(candidate->plugin), candidate->formats[0], step.tactic(),
                      step.state()};
        for (const saved::Plan::SizedTactic& tactic : step.sized_tactics()) {
          choice.sized_tactics.emplace(tactic.size(), tactic.name());
        }
        return choice;
      }
    }
    fail(StatusCode::kNotImplemented, "the pack {} no longer takes {} as it did", step.pack(),
         node.describe());
  }

  const Planning& planning_;
  ir::Graph& graph_;
  const ArchiveReader& archive_;
  std::vector<Dim> dims_;
  std::vector<ir::Value*> values_;
};

}  // namespace

std::shared_ptr<const Program> read_plan(const saved::Plan& plan, const Graph& interface,
                                         const Platform& platform, const ArchiveReader& archive,
                                         std::function<Graph()> load_model) {
  Planner planner(platform);
  if (repeats_a_name(interface.inputs)) {
    planner.keep_model(std::move(load_model));
  }
  return planner.finish(interface, PlanReader(planner.planning(), archive).read(plan, interface));
}

}  // namespace mini_infer
