#include "host/runtime/late_step.h"

#include "host/registry/inference.h"
#include "host/runtime/input_binder.h"

namespace mini_infer {
namespace {

// -1 for a dim that the plugin decides; nothing if it decides the rank too.
using OpenShape = std::optional<Shape>;

OpenShape open_shape_of(const ir::Value* value) {
  if (value == nullptr || value->boxed_type) {
    return std::nullopt;
  }

  Shape shape;
  for (const Dim dim : value->dims) {
    shape.push_back(is_number(dim) ? dim.number : -1);
  }
  return shape;
}

bool gives_only_maps(const Program& program, const Step& step) {
  return std::ranges::all_of(step.outputs, [&](int slot) {
    return slot != kNoSlot && program.slots[slot].boxed_type &&
           is_map(program.slots[slot].boxed_type->kind);
  });
}

// The rule now sees every dim as a number, and the contents that it asked for.
std::vector<OpenShape> run_rule(Frame& frame, const Step& step, Evaluator& evaluate) {
  // It has no shape to give a map, and would be much of the time that a classifier takes for a row.
  if (gives_only_maps(frame.program, step)) {
    return std::vector<OpenShape>(step.outputs.size());
  }

  ir::Graph graph;
  ir::Node node = step.late->node;
  node.late_dims.clear();

  for (const LateRule::Input& input : step.late->inputs) {
    ir::Value* value = input.dtype != DataType::kUndefined ? &graph.add_value(input.name) : nullptr;
    node.inputs.push_back(value);

    if (input.contents != kNoSlot) {
      value->become_constant(
          Constant::of(std::get<Tensor>(frame.datum_of(input.contents, evaluate))));
    } else if (value != nullptr) {
      value->dtype = input.dtype;
      value->boxed_type = input.boxed_type;
      for (const Dim dim : input.dims) {
        value->dims.push_back(number(evaluate(dim)));
      }
    }
  }
  for (const int slot : step.outputs) {
    node.outputs.push_back(slot != kNoSlot ? &graph.add_value(frame.program.slots[slot].name)
                                           : nullptr);
  }

  infer(node, *node.schema, *graph.dims);
  std::vector<OpenShape> shapes(step.outputs.size());
  std::transform(node.outputs.begin(), node.outputs.end(), shapes.begin(), open_shape_of);
  return shapes;
}

class LateCall {
 public:
  LateCall(Frame& frame, int index)
      : frame_(frame), index_(index), step_(frame.program.steps[index]) {
    Evaluator evaluate = frame.evaluator();
    ports_.resize(step_.inputs.size() + step_.outputs.size());

    for (size_t input = 0; input < step_.inputs.size(); ++input) {
      prepare_input(input, evaluate);
    }
    const std::vector<OpenShape> shapes = run_rule(frame, step_, evaluate);
    for (size_t output = 0; output < shapes.size(); ++output) {
      prepare_output(output, shapes[output]);
    }
  }

  void run() {
    if (std::any_of(outputs().begin(), outputs().end(), may_have_elements)) {
      enqueue();
    }
    for (int output = 0; output < std::ssize(outputs()); ++output) {
      if (outputs()[output].slot != nullptr) {
        keep(output);
      }
    }
  }

 private:
  struct Operand {
    const Slot* slot = nullptr;
    TensorView view;
    Storage storage;
    Container* container = nullptr;
  };

  static bool may_have_elements(const Operand& output) {
    return output.slot != nullptr && (output.view.is_open() || !output.view.is_empty());
  }

  std::span<Operand> outputs() { return std::span(ports_).subspan(step_.inputs.size()); }

  void describe(size_t port, const Shape& shape) {
    Operand& operand = ports_[port];
    const Representation& representation = operand.slot->representation;
    frame_.resources.budget().require_within_limit(representation.dtype, shape);
    operand.view = TensorView(representation.dtype, shape, representation.layout->name.c_str(),
                              operand.storage.data());
    operand.view.set_quantization(step_.quantizations.at_port(port));
  }

  void prepare_input(size_t input, Evaluator& evaluate) {
    const int slot = step_.inputs[input];
    if (slot == kNoSlot) {
      return;
    }

    Operand& operand = ports_[input];
    operand.slot = &frame_.program.slots[slot];
    if (operand.slot->boxed_type) {
      operand.container = &std::get<Container>(frame_.boxed(slot));
    } else {
      operand.storage = frame_.storage_of(slot, evaluate);
    }
    describe(input, evaluate(operand.slot->dims));
  }

  void prepare_output(size_t output, const OpenShape& shape) {
    const int slot = step_.outputs[output];
    if (slot == kNoSlot) {
      return;
    }

    Operand& operand = outputs()[output];
    operand.slot = &frame_.program.slots[slot];
    describe(step_.inputs.size() + output, shape.value_or(Shape()));

    if (const auto& boxed_type = operand.slot->boxed_type;
        boxed_type && boxed_type->is_container()) {
      frame_.box(slot, Container{boxed_type->kind, operand.view.dtype()});
      operand.container = &std::get<Container>(frame_.boxed(slot));
    } else if (!shape) {
      operand.view.set_late_rank();
    } else if (!operand.view.is_open()) {
      allocate(output, *shape);
    }
  }

  void allocate(size_t output, const Shape& shape) {
    Operand& operand = outputs()[output];
    const auto& [dtype, layout, on_device] = operand.slot->representation;
    const size_t bytes = layout->byte_size(dtype, shape);

    operand.storage =
        frame_.buffer(step_.outputs[output]).acquire(frame_.resources, bytes, on_device);
    describe(step_.inputs.size() + output, shape);
  }

  void enqueue() {
    std::vector<const mi_tensor*> tensors;
    std::vector<Container*> containers;
    for (const Operand& operand : ports_) {
      tensors.push_back(operand.slot != nullptr ? operand.view.get() : nullptr);
      containers.push_back(operand.container);
    }

    Invocation call = frame_.invocation(index_, std::move(tensors));
    const Plugin& plugin = frame_.plugin(index_);
    const Plugin::Configuration configuration = plugin.configure(call);

    if (call.workspace_bytes > 0) {
      Buffer& arena = frame_.arena(plugin.on_device());
      call.workspace =
          arena.acquire(frame_.resources, call.workspace_bytes, plugin.on_device()).data();
    }
    call.containers = std::move(containers);
    call.budget = &frame_.resources.budget();
    call.allocate_output = [this](int output, const Shape& shape) { allocate(output, shape); };

    // The configuration must outlast the queued work, whether or not all of it was queued.
    const Status status = capture([&] { plugin.enqueue(configuration, call); });
    frame_.resources.stream().synchronize();
    status.check();
  }

  void keep(int output) {
    const Operand& operand = outputs()[output];
    if (operand.container != nullptr) {
      if (is_map(operand.container->kind) &&
          !is_whole_map(*operand.container, operand.slot->boxed_type->rank)) {
        fail(StatusCode::kRuntime, "it did not give output {} its keys and their values", output);
      }
      return;
    }
    if (operand.view.is_open()) {
      fail(StatusCode::kRuntime, "it did not allocate output {}, whose size it decides", output);
    }

    const int slot = step_.outputs[output];
    if (operand.slot->boxed_type) {
      frame_.box(
          slot,
          Tensor::create(operand.view.dtype(), operand.view.shape(), operand.storage).value());
    } else {
      bind_late_dims(frame_, step_, output, operand.view.shape());
      frame_.hold(slot, operand.storage);
    }
  }

  Frame& frame_;
  int index_;
  const Step& step_;
  std::vector<Operand> ports_;
};

}  // namespace

void run_late_plugin(Frame& frame, int step) {
  LateCall(frame, step).run();
}

void bind_late_dims(Frame& frame, const Step& step, int output, const Shape& shape) {
  const std::vector<Dim>& dims = frame.program.slots[step.outputs[output]].dims;
  const std::vector<Dim>& late = step.late->node.late_dims;

  for (size_t axis = 0; axis < std::min(dims.size(), shape.size()); ++axis) {
    if (std::find(late.begin(), late.end(), dims[axis]) == late.end()) {
      continue;
    }
    if (shape[axis] > limits::kOpenSize) {
      refuse("output {} is {}, and the limit for a size that varies is {}", output,
             to_string(shape), limits::kOpenSize);
    }
    if (int64_t& symbol = frame.symbols[last_symbol(dims[axis])]; symbol == Frame::kUnbound) {
      symbol = shape[axis];
    }
  }

  if (const Shape planned = frame.evaluator()(dims); planned != shape) {
    refuse("output {} is {}, but the plan expects {}", output, to_string(shape),
           to_string(planned));
  }
}

}  // namespace mini_infer
