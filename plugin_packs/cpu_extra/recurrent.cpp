// RNN, GRU and LSTM.
#include <cctype>

#include "kernels/cpu/extra/recurrent.h"
#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/common/onnx/recurrent.h"
#include "plugin_packs/cpu_extra/workspace.h"

namespace mini_infer::cpu_packs {
namespace {

using cpu::Cell;
using cpu::GateFunction;
using cpu::GateFunctions;

// Each function that has an alpha or a beta takes the next from the node's list.
class GateFunctionReader {
 public:
  GateFunctionReader(const RecurrentParam& param, ScalarType type)
      : alphas_(param.activation_alpha), betas_(param.activation_beta), type_(type) {}

  GateFunction read(std::string name) {
    enum Kind {
      kRelu,
      kTanh,
      kSigmoid,
      kSoftsign,
      kSoftplus,
      kAffine,
      kScaledTanh,
      kLeaky,
      kThreshold,
      kHard,
      kElu
    };
    for (char& letter : name) {
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    }

    switch (choice<Kind>("an activation", name,
                         {"relu", "tanh", "sigmoid", "softsign", "softplus", "affine", "scaledtanh",
                          "leakyrelu", "thresholdedrelu", "hardsigmoid", "elu"})) {
      case kRelu:
        return {kernel(ElementOp::kRelu)};
      case kTanh:
        return {kernel(ElementOp::kTanh)};
      case kSigmoid:
        return {kernel(ElementOp::kSigmoid)};
      case kSoftsign:
        return {kernel(ElementOp::kSoftsign)};
      case kSoftplus:
        return {kernel(ElementOp::kSoftplus)};
      case kAffine:
        return {.inner = take(alphas_, 1), .shift = take(betas_, 0)};
      case kScaledTanh:
        return {.kernel = kernel(ElementOp::kTanh),
                .inner = take(betas_, 1),
                .outer = take(alphas_, 1)};
      case kLeaky:
        return {kernel(ElementOp::kLeakyRelu, take(alphas_, 0.01F))};
      case kThreshold:
        return {kernel(ElementOp::kThreshold, take(alphas_, 1))};
      case kHard:
        return {kernel(ElementOp::kHardSigmoid, take(alphas_, 0.2F), take(betas_, 0.5F))};
      case kElu:
        return {kernel(ElementOp::kSelu, take(alphas_, 1), 1)};
    }
    return {};
  }

 private:
  cpu::RowKernel kernel(ElementOp op, float alpha = 0, float beta = 0) const {
    return cpu::find_kernel(op, type_, alpha, beta);
  }

  static float take(std::vector<float>& list, float otherwise) {
    if (list.empty()) {
      return otherwise;
    }
    const float first = list.front();
    list.erase(list.begin());
    return first;
  }

  std::vector<float> alphas_;
  std::vector<float> betas_;
  ScalarType type_;
};

// An entry for each direction.
std::vector<GateFunctions> gate_functions(Node node, Cell cell) {
  const auto param = node.param<RecurrentParam>();
  const size_t each = cell == Cell::kLstm ? 3 : cell == Cell::kGru ? 2 : 1;
  const size_t count = each * param.directions();
  require(param.activations.empty() || param.activations.size() >= count, "activations has ",
          param.activations.size(), " entries, but needs ", count);

  GateFunctionReader reader(param, computed_type(node.input(0)));
  std::vector<GateFunctions> functions(param.directions());
  for (size_t i = 0; i < count; ++i) {
    const char* usual = cell != Cell::kPlain && i % each == 0 ? "Sigmoid" : "Tanh";
    functions[i / each][i % each] =
        reader.read(param.activations.empty() ? usual : param.activations[i]);
  }
  return functions;
}

class Recurrent : public RealPlugin<Recurrent, RecurrentParam> {
 public:
  struct State {
    cpu::RecurrentShape shape;

    // Offsets in the workspace.
    int64_t projected = 0;
    int64_t step_arrays = 0;
    int64_t for_products = 0;
  };

  bool accept(Node node) {
    const auto cell = static_cast<Cell>(gate_count(node));
    layer_ = {.cell = cell,
              .functions = gate_functions(node, cell),
              .reverse = param().way() == RecurrentParam::Direction::kReverse,
              .batch_first = param().batch_first,
              .linear_before_reset = param().linear_before_reset,
              .input_forget = param().input_forget,
              .rounds_state = node.is(kRoundingLstm, kStockDomain),
              .clip = param().clip};
    packs_ = computed_type(node.input(Param::kData)) == ScalarType::kFloat32 &&
             node.input(Param::kWeights).is_constant() &&
             node.input(Param::kRecurrence).is_constant();
    return true;
  }

  void formats(Formats& formats) const {
    Format& format = formats.add();
    if (packs_) {
      format.packed(Param::kWeights).packed(Param::kRecurrence);
    }
  }

  void initialize(const Setup& setup) {
    if (packs_) {
      packed_weights_ = pack_gates(setup, Param::kWeights);
      packed_recurrence_ = pack_gates(setup, Param::kRecurrence);
    }
  }

  State configure(const Setup& setup) const {
    const Tensor x = setup.input(Param::kData);
    const int64_t batch = x.dim(param().batch_first ? 0 : 1);
    const int64_t hidden = setup.input(Param::kRecurrence).dim(2);
    const int64_t gates = layer_.gates();
    const int64_t early_gates = layer_.cell == Cell::kGru ? 2 : gates;
    const cpu::RecurrentShape shape{
        .steps = x.dim(param().batch_first ? 1 : 0),
        .batch = batch,
        .hidden = hidden,
        .of_input = cpu::gate_products(gates, x.size(0, 2), x.dim(2), hidden, packs_),
        .of_state = cpu::gate_products(early_gates, batch, hidden, hidden, packs_),
        .of_last_gate = cpu::gate_products(1, batch, hidden, hidden, packs_)};

    State state{shape};
    WorkspacePlan workspace;
    const int64_t row_bytes = layer_.directions() * hidden * element_bytes(x);
    state.projected = workspace.add(gates * x.size(0, 2) * row_bytes);
    state.step_arrays = workspace.add(cpu::RecurrentShape::kStepArrays * batch * row_bytes);
    state.for_products = workspace.add(setup, shape.of_input);
    workspace.add(setup, shape.of_state);
    workspace.add(setup, shape.of_last_gate);
    workspace.reserve(setup);
    return state;
  }

  template <class T>
  void enqueue(const Call& call, const State& state) const {
    const Integers lengths = input_or_field(call, Param::kLengths);
    for (const int64_t length : lengths) {
      require(0 <= length && length <= state.shape.steps, "a sequence's length is ", length,
              ", but must be from 0 to ", state.shape.steps);
    }
    for (int output = 0; output < call.output_count(); ++output) {
      if (call.has_output(output)) {
        fill(call, call.output(output), {});
      }
    }

    const auto matrices = [&](int input, const void* packed) {
      return packs_ ? static_cast<const T*>(packed) : call.input(input).data<T>();
    };
    cpu::run_recurrent<T>(layer_, state.shape,
                          {.input = call.input(Param::kData).data<T>(),
                           .weights = matrices(Param::kWeights, packed_weights_),
                           .recurrence = matrices(Param::kRecurrence, packed_recurrence_),
                           .bias = optional_input<T>(call, Param::kBias),
                           .lengths = lengths,
                           .initial_h = optional_input<T>(call, Param::kInitialH),
                           .initial_c = optional_input<T>(call, Param::kInitialC),
                           .peepholes = optional_input<T>(call, Param::kPeepholes),
                           .all_h = optional_output<T>(call, Param::kAll),
                           .final_h = optional_output<T>(call, Param::kFinalH),
                           .final_c = optional_output<T>(call, Param::kFinalC),
                           .projected = workspace_at<T>(call, state.projected),
                           .step_arrays = workspace_at<T>(call, state.step_arrays),
                           .for_products = workspace_at(call, state.for_products)},
                          parallel_of(call));
  }

 private:
  const float* pack_gates(const Setup& setup, int input) const {
    const int64_t hidden = setup.input(Param::kRecurrence).dim(2);
    const cpu::MatmulShape shape =
        cpu::gate_products(1, 1, setup.input(input).dim(2), hidden, true);
    const int64_t count = layer_.directions() * layer_.gates();
    const auto fill = [&](const float* original, float* packed) {
      for (int64_t i = 0; i < count; ++i) {
        shape.pack_b(original + i * hidden * shape.depth, packed + i * shape.packed_b_size(),
                     parallel_of(setup));
      }
    };
    return cpu::pack_floats(setup, input, concat("gates", count), count * shape.packed_b_size(),
                            fill);
  }

  cpu::RecurrentLayer layer_;
  bool packs_ = false;
  const float* packed_weights_ = nullptr;
  const float* packed_recurrence_ = nullptr;
};

MINI_INFER_ON_LOAD add_plugins<Recurrent>({"RNN", "GRU", "LSTM"});
REGISTER_PLUGIN(Recurrent, kStockDomain, kRoundingLstm);

}  // namespace
}  // namespace mini_infer::cpu_packs
