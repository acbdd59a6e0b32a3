#include "host/planner/control_flow.h"

#include "host/graph/closure.h"
#include "host/planner/program.h"

namespace mini_infer {
namespace {

// What is known of a value that a body returns. A dim that is missing is decided by the run.
struct Outline {
  DataType dtype = DataType::kUndefined;
  std::optional<ir::BoxedType> boxed_type;
  std::vector<std::optional<Dim>> dims;

  static Outline anything(DataType dtype) { return {dtype, ir::BoxedType()}; }
  bool is_anything() const { return boxed_type && !boxed_type->is_container(); }
  ValueKind kind() const { return boxed_type ? boxed_type->kind : ValueKind::kTensor; }
};

// What holds of a value that may be either.
Outline either(Outline a, const Outline& b) {
  if (!a.is_anything() && !b.is_anything() && a.dtype != b.dtype) {
    refuse("a value may be {} or {}, but must have one type", name_of(a.dtype), name_of(b.dtype));
  }
  if (a.is_anything() || b.is_anything() || a.kind() != b.kind() ||
      a.dims.size() != b.dims.size()) {
    return Outline::anything(a.dtype != DataType::kUndefined ? a.dtype : b.dtype);
  }

  if (a.boxed_type != b.boxed_type) {
    a.boxed_type->rank = MI_LATE_RANK;
  }
  for (size_t axis = 0; axis < a.dims.size(); ++axis) {
    if (a.dims[axis] != b.dims[axis]) {
      a.dims[axis].reset();
    }
  }
  return a;
}

template <class T>
T field_or(const ir::Node& node, const std::string& name, T fallback) {
  const auto found = node.fields.find(name);
  if (found == node.fields.end()) {
    return fallback;
  }
  if (const T* value = std::get_if<T>(&found->second->value())) {
    return *value;
  }
  refuse("the attribute '{}' has the wrong type", name);
}

const Graph& body_of(const ir::Node& node, const std::string& role) {
  const auto found = node.bodies.find(role);
  if (found == node.bodies.end()) {
    refuse("the attribute '{}' is required", role);
  }
  return *found->second;
}

int own_input_count(const ir::Node& node) {
  const auto captures = field_or<int64_t>(node, kCaptureCount, 0);
  return static_cast<int>(std::ssize(node.inputs) -
                          std::clamp<int64_t>(captures, 0, std::ssize(node.inputs)));
}

void require_count(const char* what, size_t actual, size_t fewest, size_t most) {
  if (actual < fewest || actual > most) {
    refuse("{} {}, but must be {}", what, actual,
           actual < fewest ? fmt::format("at least {}", fewest) : fmt::format("at most {}", most));
  }
}

class ControlAnalysis {
 public:
  ControlAnalysis(const Planning& planning, ir::Node& node)
      : planning_(planning), node_(node), own_inputs_(own_input_count(node)) {}

  void analyse() {
    std::vector<Outline> results = node_.op.type == "If"     ? analyse_if()
                                   : node_.op.type == "Loop" ? analyse_loop()
                                                             : analyse_scan();
    require_count("the number of its outputs is", node_.outputs.size(), 0, results.size());
    for (size_t index = 0; index < node_.outputs.size(); ++index) {
      if (node_.outputs[index] != nullptr) {
        set_output(*node_.outputs[index], results[index]);
      }
    }

    // The bodies have taken the constants for themselves.
    planning_.graph.drop_constant_inputs(node_, own_inputs_);
    node_.bodies.clear();
    node_.control = std::make_shared<Control>(std::move(control_));
  }

 private:
  const ir::Value& input(int index) const {
    if (index >= own_inputs_ || node_.inputs[index] == nullptr) {
      refuse("its input {} is required, but left out", index);
    }
    return *node_.inputs[index];
  }

  void require_scalar(int index, DataType dtype) const {
    if (const ir::Value* value = node_.inputs[index];
        value != nullptr && (value->dtype != dtype || value->boxed_type)) {
      refuse("its input '{}' must be one {}", value->name, name_of(dtype));
    }
  }

  // The signature has the body's own inputs. Returns what the body gives for them.
  std::vector<Outline> add_body(const std::string& role, Signature signature) {
    Graph graph = body_of(node_, role);
    const size_t captures = node_.inputs.size() - own_inputs_;
    require_count("the number of its body's inputs is", graph.inputs.size() - captures,
                  signature.size(), signature.size());

    const std::vector<TensorInfo> formals = graph.inputs;
    graph.inputs.resize(signature.size());
    for (size_t index = 0; index < captures; ++index) {
      const ir::Value& value = *node_.inputs[own_inputs_ + index];
      const TensorInfo& formal = formals[formals.size() - captures + index];
      if (value.constant) {
        graph.constants[formal.name] = *value.constant;
      } else {
        graph.inputs.push_back(formal);
        signature.push_back(writer_.describe(value));
      }
    }
    graph.constants.erase("");

    const auto& body = control_.bodies.emplace_back(
        std::make_shared<Body>(*planning_.platform, std::move(graph), std::move(signature)));
    return results_of(*with_context([&] { return role; }, [&] { return body->program(); }));
  }

  std::vector<Outline> results_of(const Program& program) const {
    std::vector<Outline> results;
    for (const int index : program.output_slots) {
      const Slot& slot = program.slots[index];
      Outline& result = results.emplace_back(Outline{slot.representation.dtype, slot.boxed_type});
      for (const Dim dim : slot.dims) {
        result.dims.push_back(writer_.outer_dim(program, dim));
      }
    }
    return results;
  }

  std::vector<Outline> analyse_if() {
    control_.kind = Control::Kind::kIf;
    require_count("the number of its inputs is", own_inputs_, 1, 1);
    input(0);
    require_scalar(0, DataType::kBool);

    std::vector<Outline> results = add_body("then_branch", {});
    const std::vector<Outline> others = add_body("else_branch", {});
    require_count("the number of else_branch's outputs is", others.size(), results.size(),
                  results.size());
    std::transform(results.begin(), results.end(), others.begin(), results.begin(), either);
    return results;
  }

  std::vector<Outline> analyse_loop() {
    control_.kind = Control::Kind::kLoop;
    require_count("the number of its inputs is", own_inputs_, 2, SIZE_MAX);
    require_scalar(0, DataType::kInt64);
    require_scalar(1, DataType::kBool);
    control_.carried_count = own_inputs_ - 2;

    // Some exporters declare the turn and the condition with one axis.
    Signature signature = {{.dtype = DataType::kInt64}, {.dtype = DataType::kBool}};
    const std::vector<TensorInfo>& formals = body_of(node_, "body").inputs;
    for (size_t index = 0; index < std::min(signature.size(), formals.size()); ++index) {
      signature[index].shape.resize(formals[index].shape.size() == 1 ? 1 : 0, int64_t{1});
    }

    // What a loop carries may change its size at every turn.
    std::vector<Outline> results;
    for (int index = 2; index < own_inputs_; ++index) {
      const ir::Value& value = input(index);
      TensorInfo& carried = signature.emplace_back(writer_.describe(value));
      std::fill(carried.shape.begin(), carried.shape.end(), "");
      results.push_back({value.dtype, value.boxed_type, {value.dims.size(), std::nullopt}});
    }

    std::vector<Outline> given = add_body("body", std::move(signature));
    require_count("the number of its body's outputs is", given.size(), results.size() + 1,
                  SIZE_MAX);
    given.erase(given.begin());
    control_.stacked.resize(given.size() - results.size());
    return loop_results(std::move(results), given, std::nullopt);
  }

  std::vector<Outline> analyse_scan() {
    control_.kind = Control::Kind::kScan;
    control_.is_batched = node_.version < 9;
    const int first = control_.is_batched ? 1 : 0;

    const auto scanned = field_or<int64_t>(node_, "num_scan_inputs", 0);
    require_count("num_scan_inputs is", scanned, 1, std::max(own_inputs_ - first, 0));
    control_.carried_count = own_inputs_ - first - static_cast<int>(scanned);
    control_.scanned = read_axes(scanned, "scan_input_axes",
                                 control_.is_batched ? "directions" : "scan_input_directions");

    Signature signature;
    std::vector<Outline> results;
    std::optional<Dim> turns;
    for (int index = first; index < own_inputs_; ++index) {
      const ir::Value& value = input(index);
      std::vector<Dim> dims = value.dims;
      if (control_.is_batched) {
        dims.erase(dims.begin() + checked_axis(0, dims.size()));
      }

      if (const int position = index - first - control_.carried_count; position < 0) {
        results.push_back({value.dtype, value.boxed_type, {dims.begin(), dims.end()}});
      } else {
        int& axis = control_.scanned[position].axis;
        axis = checked_axis(axis, dims.size());
        turns = dims[axis];
        dims.erase(dims.begin() + axis);
      }
      signature.push_back(writer_.describe(value, dims));
    }

    const std::vector<Outline> given = add_body("body", std::move(signature));
    require_count("the number of its body's outputs is", given.size(), results.size(), SIZE_MAX);
    control_.stacked =
        read_axes(given.size() - results.size(), "scan_output_axes", "scan_output_directions");

    results = loop_results(std::move(results), given, turns);
    for (Outline& result : results) {
      if (control_.is_batched && !result.boxed_type) {
        result.dims.insert(result.dims.begin(), input(first).dims[0]);
      }
    }
    return results;
  }

  std::vector<Control::Axis> read_axes(size_t count, const char* axes_name,
                                       const char* directions_name) const {
    const auto axes = field_or(node_, axes_name, std::vector<int64_t>(count));
    const auto directions = field_or(node_, directions_name, std::vector<int64_t>(count));
    if (axes.size() != count || directions.size() != count) {
      refuse("{} and {} must each have {} entries", axes_name, directions_name, count);
    }

    std::vector<Control::Axis> result(count);
    for (size_t index = 0; index < count; ++index) {
      const int64_t axis = std::clamp<int64_t>(axes[index], INT32_MIN, INT32_MAX);
      result[index] = {static_cast<int>(axis), directions[index] != 0};
    }
    return result;
  }

  // The carried values as they start, and the body's results for them, give the node's.
  std::vector<Outline> loop_results(std::vector<Outline> results, const std::vector<Outline>& given,
                                    std::optional<Dim> turns) const {
    bool keeps_types = true;
    for (size_t index = 0; index < results.size(); ++index) {
      const Outline merged = either(results[index], given[index]);
      keeps_types = keeps_types && merged.boxed_type == results[index].boxed_type &&
                    merged.dims == results[index].dims;
      results[index] = merged;
    }

    for (const Control::Axis& stacked : control_.stacked) {
      Outline& result = results.emplace_back(given[results.size()]);
      if (result.kind() != ValueKind::kTensor) {
        refuse("output {} is stacked, so it must be a tensor", results.size() - 1);
      }
      if (!result.boxed_type) {
        const int axis = checked_axis(stacked.axis, result.dims.size() + 1);
        result.dims.insert(result.dims.begin() + axis, turns);
      }
    }

    // The second turn will be planned for other types, so the first says nothing of the last.
    if (!keeps_types) {
      for (Outline& result : results) {
        result = Outline::anything(result.dtype);
      }
    }
    return results;
  }

  void set_output(ir::Value& output, const Outline& result) {
    output.dtype = result.dtype;
    output.boxed_type = result.boxed_type;
    for (const std::optional<Dim>& dim : result.dims) {
      output.dims.push_back(dim ? *dim : node_.add_late_dim(*planning_.graph.dims));
    }
  }

  const Planning& planning_;
  ir::Node& node_;
  int own_inputs_;
  SignatureWriter writer_;
  Control control_;
};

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
  ControlAnalysis(planning, node).analyse();
}

}  // namespace mini_infer
