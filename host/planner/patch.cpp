// Collecting a patch. patch_commit.cpp checks and applies it.
#include "host/planner/patch.h"

#include "host/graph/type_filter.h"
#include "host/planner/analysis.h"
#include "host/registry/inference.h"

namespace mini_infer {
namespace {

// Packs get const handles, since only the host changes the graph.
ir::Value* editable(const mi_value* value) {
  const ir::Value* held = value != nullptr ? &ir::from_handle(value) : nullptr;
  if (TypeFilter::belongs_to_stand_in(held)) {
    fail(static_cast<StatusCode>(MI_DECLINED), "a hidden node cannot be rewritten");
  }
  return const_cast<ir::Value*>(held);
}

DataType accepted_type(const Rewrite& rewrite, mi_dtype code) {
  const auto dtype = static_cast<DataType>(code);
  if (!rewrite.accepted.allows(dtype)) {
    fail(static_cast<StatusCode>(MI_DECLINED), "the rewrite does not accept {}", name_of(dtype));
  }
  return dtype;
}

}  // namespace

Patch::~Patch() {
  for (ir::Value* value : values_) {
    if (value->use_count() == 0) {
      value->unload();
      value->constant.reset();
    }
  }
}

ir::Value& Patch::add_value() {
  const std::string name = fmt::format("{}:{}{}", anchor_.name, rewrite_.name, values_.size());
  return *values_.emplace_back(&planning_.graph.add_value(name));
}

// A new constant's elements can be read only once the pack has filled it, and so moved on.
void Patch::read_filled_constants() {
  for (ir::Value* value : std::exchange(unread_constants_, {})) {
    value->become_constant(*value->constant);
  }
}

// The rest of the graph is in terms of the anchor's late dims, so its parts go on deciding those.
void Patch::inherit_late_dims(ir::Node& node) {
  for (Dim& own : node.late_dims) {
    if (inherited_dims_ == anchor_.late_dims.size()) {
      return;
    }
    const Dim inherited = anchor_.late_dims[inherited_dims_++];
    for (ir::Value* output : node.outputs) {
      std::ranges::replace(output->dims, own, inherited);
    }
    own = inherited;
  }
}

const mi_node* Patch::add_node(const mi_node_spec& spec) {
  read_filled_constants();

  ir::Node& node = planning_.graph.add_node();
  node.name = anchor_.name;
  node.op = {read_string(spec.domain), read_string(spec.op_type)};
  node.version = spec.version;
  node.precision = anchor_.precision;

  for (int index = 0; index < spec.input_count; ++index) {
    node.inputs.push_back(editable(spec.inputs[index]));
  }
  for (int index = 0; index < spec.output_count; ++index) {
    node.outputs.push_back(&add_value());
    node.outputs.back()->producer = &node;
  }
  for (int index = 0; index < spec.field_count; ++index) {
    if (const mi_field field = read_struct(spec.fields[index]); field.data != nullptr) {
      set_field(node.fields, read_string(field.name), read_field(field));
    }
  }

  const Status status = capture([&] {
    const Schema* schema = planning_.registry.find_schema(node.op, node.version);
    if (schema == nullptr) {
      refuse("no pack defines {}", node.op.to_string());
    }
    const std::vector<Guard> guards = analyse_node(planning_, node, *schema);
    if (node.is_late() && (!rewrite_.decomposes() || node.has_boxes())) {
      refuse("the size of a new {} depends on data", node.op.to_string());
    }
    if (TypeFilter::hides(node)) {
      refuse("a new {} has a type that the rewrite does not accept", node.op.to_string());
    }

    // A late node's rule runs again just before it does, and checks its guards then.
    if (node.is_late()) {
      inherit_late_dims(node);
    } else {
      guards_.insert(guards_.end(), guards.begin(), guards.end());
    }
  });
  if (!status.ok()) {
    set_last_error(MI_DECLINED, status.message().c_str());
    return nullptr;
  }

  if (!is_resolved(node)) {
    nodes_.push_back(&node);
  }
  return &node;
}

const mi_value* Patch::add_constant(mi_dtype dtype, int rank, const int64_t* dims, void** data) {
  const DataType type = accepted_type(rewrite_, dtype);
  if (type == DataType::kString) {
    refuse("a rewrite cannot add a constant of strings");
  }

  const Shape shape(dims, dims + rank);
  const Storage storage = planning_.allocate(byte_size(type, shape).value(), false);
  const Tensor tensor = Tensor::create(type, shape, storage).value();
  *data = tensor.data();

  ir::Value& value = add_value();
  value.dtype = tensor.dtype();
  std::transform(dims, dims + rank, std::back_inserter(value.dims), number);
  value.constant = Constant::of(tensor);
  unread_constants_.push_back(&value);
  return &value;
}

const mi_value* Patch::add_input(mi_dtype /*dtype*/, int /*rank*/, const int64_t* /*dims*/,
                                 void** /*data*/) {
  refuse("only an example can add an input, and a rewrite cannot");
}

const mi_value* Patch::add_shape(int count, const mi_dim* elements) {
  ir::Value& value = add_value();
  value.dtype = DataType::kInt64;
  value.dims = {number(count)};
  set_elements(value, {elements, elements + count});
  return &value;
}

const mi_node* Patch::add_quantized(const mi_node* original, const mi_value* const* inputs,
                                    const mi_quantization* const* quantizations) {
  read_filled_constants();

  const ir::Node& model = ir::from_handle(original);
  if (model.is_late() || !model.quantizations.empty()) {
    fail(static_cast<StatusCode>(MI_DECLINED), "{} cannot be quantised", model.describe());
  }
  ir::Node& node = planning_.graph.add_copy(model);
  node.sources.clear();

  // The type in which the port that was added last stores its value.
  const auto stored_type = [&](const ir::Value& value) {
    const mi_quantization* quantization = node.quantizations.at_port(node.quantizations.size() - 1);
    if (quantization == nullptr) {
      return value.dtype;
    }
    const auto axis = static_cast<size_t>(quantization->axis);
    if (quantization->count > 1 &&
        (axis >= value.dims.size() || value.dims[axis] != number(quantization->count))) {
      fail(static_cast<StatusCode>(MI_DECLINED), "the scales do not fit '{}'", value.name);
    }
    return accepted_type(rewrite_, quantization->dtype);
  };

  for (ir::Value*& input : node.inputs) {
    ir::Value* replacement = editable(*inputs++);
    node.quantizations.add_port(*quantizations++);
    if (input != nullptr && (replacement == nullptr || replacement->dims != input->dims ||
                             replacement->dtype != stored_type(*input))) {
      refuse("the value in place of '{}' has another shape, or not its quantization's type",
             input->name);
    }
    input = input != nullptr ? replacement : nullptr;
  }
  for (ir::Value*& output : node.outputs) {
    node.quantizations.add_port(*quantizations++);
    if (output != nullptr) {
      ir::Value& value = add_value();
      value.dtype = stored_type(*output);
      value.dims = output->dims;
      value.producer = &node;
      output = &value;
    }
  }
  return nodes_.emplace_back(&node);
}

void Patch::replace(const mi_value* value, const mi_value* replacement) {
  ir::Value* old_value = editable(value);
  if (!old_value || !replacement || !old_value->producer || !old_value->producer->linked) {
    refuse("only the output of an existing node can be replaced, and only by a value");
  }
  for (const Replacement& earlier : replacements_) {
    if (earlier.old_value == old_value) {
      refuse("the value '{}' is replaced twice", old_value->name);
    }
  }
  replacements_.push_back({old_value, editable(replacement)});
}

}  // namespace mini_infer
