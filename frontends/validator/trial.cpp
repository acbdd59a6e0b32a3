#include "frontends/validator/trial.h"

namespace mini_infer::validator {
namespace {

TensorView view_of(const Operand& operand, void* data) {
  const Representation& stored = operand.representation;
  return {stored.dtype, operand.shape, stored.layout->name.c_str(), data};
}

// Before enqueue, only constants have their data.
Invocation make_call(const Trial& trial, const std::vector<Operand>& operands,
                     std::vector<TensorView>& views, Stream& stream) {
  views.resize(operands.size());
  std::vector<const mi_tensor*> ports(operands.size());
  for (size_t port = 0; port < operands.size(); ++port) {
    if (operands[port].is_present()) {
      const Buffer* constant = trial.constant(port);
      views[port] = view_of(operands[port], constant != nullptr ? constant->data() : nullptr);
      views[port].set_quantization(trial.specimen().node().quantizations.at_port(port));
      ports[port] = views[port].get();
    }
  }

  const Specimen& specimen = trial.specimen();
  return {std::move(ports),          trial.format().inputs.size(),
          specimen.planning().pool,  trial.plugin().on_device() ? &stream : nullptr,
          specimen.node().precision, trial.tactic()};
}

// An element that still holds the filling points nowhere, unless that is 0.
Storage owned_strings(const Operand& output, size_t index, uint8_t filling) {
  const Tensor strings = Tensor::create(DataType::kString, output.shape, output.storage).value();
  const uintptr_t unwritten = UINTPTR_MAX / UINT8_MAX * filling;

  for (const String string : strings.elements<const String>()) {
    if (filling != 0 && reinterpret_cast<uintptr_t>(string.raw()) == unwritten) {
      report("it leaves a string of output {} unwritten", index);
    }
  }
  return with_own_text(strings).storage();
}

}  // namespace

Trial::Trial(const Specimen& specimen, const Format& format, std::string tactic,
             std::string saved_state, int threads)
    : specimen_(specimen),
      format_(format),
      tactic_(std::move(tactic)),
      threads_(threads),
      operands_(specimen.operands(format)),
      constants_(operands_.size()),
      plugin_(specimen.new_plugin()) {
  const Planning& planning = specimen.planning();

  for (size_t port = 0; port < format.inputs.size(); ++port) {
    const Operand& input = operands_[port];
    if (input.is_present() && specimen.node().inputs[port]->constant &&
        !format.inputs[port].packed) {
      Stream* stream = input.representation.on_device ? &planning.stream : nullptr;
      constants_[port] =
          std::make_unique<Buffer>(planning, stream, input.bytes(), Memory::kUsualFilling);
      constants_[port]->write(input.storage.data(), input.bytes());
    }
  }

  std::vector<TensorView> views;
  Invocation call = make_call(*this, operands_, views, planning.stream);
  Workers workers(threads);
  workers.join(call);

  const auto can_be_timed = [](const Operand& operand) {
    return !operand.is_present() || (operand.is_sized() && operand.bytes() > 0);
  };
  if (std::all_of(operands_.begin(), operands_.end(), can_be_timed)) {
    tactics_ = plugin_.tactics(call);
  }

  call.saved_state = saved_state.data();
  call.saved_state_bytes = saved_state.size();
  plugin_.initialize(call, specimen.node(), planning.weights);
}

Results Trial::results() const {
  return Run(*this).results();
}

Run::Run(const Trial& trial)
    : Run(trial, trial.plugin().clone(), trial.operands(), trial.specimen().planning().stream) {}

Run::Run(const Trial& trial, const Plugin& clone, std::vector<Operand> operands, Stream& stream)
    : trial_(trial),
      plugin_(clone),
      stream_(stream),
      operands_(std::move(operands)),
      workers_(trial.threads()),
      call_(make_call(trial, operands_, views_, stream)),
      buffers_(operands_.size()) {
  workers_.join(call_);
  call_.strings = &strings_;
  call_.allocate_output = [this](int output, const Shape& shape) {
    const size_t port = input_count() + output;
    const Operand sized{operands_[port].representation, shape};
    Stream* device = sized.representation.on_device ? &stream_ : nullptr;
    buffers_[port] = std::make_unique<Buffer>(trial_.specimen().planning(), device, sized.bytes(),
                                              memory_.outputs);
    views_[port] = view_of(sized, buffers_[port]->data());
  };

  if (has_work()) {
    configuration_ = plugin_.configure(call_);
  }
}

Run::~Run() {
  stream_.drain();
}

bool Run::has_work() const {
  return std::any_of(operands_.begin() + input_count(), operands_.end(), [](const Operand& output) {
    return output.is_present() && (!output.is_sized() || output.bytes() > 0);
  });
}

const Buffer* Run::buffer(size_t port) const {
  return buffers_[port] ? buffers_[port].get() : trial_.constant(port);
}

void Run::allocate(const Memory& memory) {
  memory_ = memory;
  for (size_t port = 0; port < operands_.size(); ++port) {
    retired_.push_back(std::move(buffers_[port]));
    const bool is_constant = port < input_count() && operands_[port].is_present() &&
                             trial_.specimen().node().inputs[port]->constant;
    if (operands_[port].is_present() && !is_constant) {
      allocate_port(port);
    }
  }

  if (call_.workspace_bytes > 0) {
    retired_.push_back(std::move(workspace_));
    workspace_ = std::make_unique<Buffer>(trial_.specimen().planning(), call_.device_stream,
                                          call_.workspace_bytes, memory.workspace);
    call_.workspace = workspace_->data();
  }
  if (memory.alias) {
    take_alias(*memory.alias);
  }
}

void Run::allocate_port(size_t port) {
  const Operand& operand = operands_[port];
  if (!operand.is_sized()) {
    views_[port] = view_of(operand, nullptr);
    return;
  }

  const auto& [dtype, layout, on_device] = operand.representation;
  const bool is_input = port < input_count();
  const size_t shift =
      memory_.least_aligned && !on_device ? std::max(bytes_for(dtype, 1), layout->alignment) : 0;

  buffers_[port] = std::make_unique<Buffer>(
      trial_.specimen().planning(), on_device ? &stream_ : nullptr, operand.bytes(),
      is_input ? memory_.around_inputs : memory_.outputs, shift);
  if (is_input) {
    buffers_[port]->write(operand.storage.data(), operand.bytes());
  }
  views_[port].set_data(buffers_[port]->data());
}

void Run::take_alias(const AliasOffer& offer) {
  const Operand& input = operands_[offer.input];
  const Buffer& output = *buffers_[input_count() + offer.output];
  output.write(input.storage.data(), input.bytes(), offer.offset);
  views_[offer.input].set_data(output.data() + offer.offset);
}

void Run::reload(const std::vector<Operand>& operands) const {
  for (size_t port = 0; port < operands.size(); ++port) {
    if (buffers_[port] && port < input_count()) {
      buffers_[port]->write(operands[port].storage.data(), operands[port].bytes());
    } else if (buffers_[port]) {
      buffers_[port]->refill();
    }
  }
}

void Run::enqueue() {
  if (has_work()) {
    plugin_.enqueue(configuration_, call_);
  }
}

std::vector<Operand> Run::outputs() const {
  stream_.synchronize();

  std::vector<Operand> outputs(operands_.begin() + input_count(), operands_.end());
  for (size_t index = 0; index < outputs.size(); ++index) {
    const size_t port = input_count() + index;
    if (!outputs[index].is_present()) {
      continue;
    }
    if (!buffers_[port]) {
      report("it does not allocate output {}, whose size its shape rule leaves to it", index);
    }
    outputs[index].shape = views_[port].shape();
    outputs[index].storage = buffers_[port]->read();
    if (outputs[index].representation.dtype == DataType::kString) {
      outputs[index].storage = owned_strings(outputs[index], index, memory_.outputs);
    }
  }
  return outputs;
}

bool Run::gives(const std::vector<Operand>& expected) const {
  stream_.synchronize();

  for (size_t index = 0; index < expected.size(); ++index) {
    const Buffer* output = buffers_[input_count() + index].get();
    if (expected[index].is_present() && !(output && output->holds(expected[index].storage))) {
      return false;
    }
  }
  return true;
}

Results Run::results(const Memory& memory) {
  allocate(memory);
  enqueue();
  return trial_.specimen().decode(outputs());
}

}  // namespace mini_infer::validator
