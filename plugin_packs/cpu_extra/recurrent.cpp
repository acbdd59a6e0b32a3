// RNN, GRU and LSTM. The input's share of every step is one product, made first. Each gate has an
// array of its own, so that a step is a few operations on whole arrays.
#include "plugin_packs/cpu_extra/recurrent.h"

#include "plugin_packs/cpu_extra/matrix.h"

namespace mini_infer::cpu_packs {
namespace {

using enum RecurrentParam::Input;
using enum RecurrentParam::Output;

// `gates` products of one [rows, depth] matrix, each with a [hidden, depth] matrix of weights.
MatmulShape gate_products(int64_t gates, int64_t rows, const Tensor& weights, int64_t hidden,
                          bool is_packed) {
  MatmulShape shape{.rows = rows,
                    .depth = weights.dim(2),
                    .columns = hidden,
                    .transpose_b = true,
                    .b_is_packed = is_packed};
  for (int64_t gate = 1; gate < gates; ++gate) {
    shape.pairs.push_back({0, gate});
  }
  return shape;
}

struct RecurrentLayer {
  Cell cell{};
  std::vector<GateFunctions> functions;
  const float* packed_weights = nullptr;
  const float* packed_recurrence = nullptr;
};

struct RecurrentState {
  int64_t steps = 0;
  int64_t batch = 0;
  int64_t hidden = 0;
  MatmulShape of_input;
  MatmulShape of_state;  // For a GRU, without the last gate.
  MatmulShape of_last_gate;

  // Offsets in the workspace.
  int64_t projected = 0;
  int64_t arrays = 0;
  int64_t for_products = 0;
};

// The gates, and the states and a spare array after them.
constexpr int kRecurrentArrays = 7;

// One direction of one run.
template <class T>
class RecurrentPass {
 public:
  RecurrentPass(const Call& call, const RecurrentParam& param, const RecurrentLayer& layer,
                const RecurrentState& state, int64_t direction)
      : call_(call), param_(param), layer_(layer), state_(state), direction_(direction) {}

  void run() {
    load_state(kInitialH, h_);
    load_state(kInitialC, c_);
    project_input();

    for (int64_t step = 0; step < state_.steps; ++step) {
      load_gates(step);
      add_product(call_, state_.of_state, h_, recurrence(0), gate(0), for_products_);
      if (layer_.cell == Cell::kLstm) {
        step_lstm();
      } else if (layer_.cell == Cell::kGru) {
        step_gru();
      } else {
        activate(0, gate(0));
        std::copy_n(gate(0), size_, h_);
      }
      store_step(step);
    }
  }

 private:
  T* gate(int64_t index) const { return workspace_at<T>(call_, state_.arrays) + index * size_; }

  const T* matrix(int input, const float* packed, const MatmulShape& shape, int64_t gate) const {
    const int64_t index = direction_ * gates_ + gate;
    if constexpr (std::is_same_v<T, float>) {
      if (shape.b_is_packed) {
        return packed + index * shape.packed_b_size();
      }
    }
    return call_.input(input).data<T>() + index * shape.depth * hidden_;
  }

  const T* recurrence(int64_t gate) const {
    return matrix(kRecurrence, layer_.packed_recurrence, state_.of_state, gate);
  }

  // Biases 0 to gates - 1 go with the input, and the rest with the state.
  void add_bias(int64_t index, T* rows, int64_t count) const {
    if (const T* all = optional_input<T>(call_, kBias)) {
      const T* bias = all + (direction_ * 2 * gates_ + index) * hidden_;
      for (int64_t row = 0; row < count; ++row) {
        add_(rows + row * hidden_, hidden_, rows + row * hidden_, bias);
      }
    }
  }

  bool resets_after_product() const {
    return layer_.cell == Cell::kGru && param_.linear_before_reset;
  }

  void project_input() const {
    const int64_t rows = state_.of_input.rows;
    std::fill_n(projected_, gates_ * rows * hidden_, 0);
    for (int64_t index = 0; index < gates_; ++index) {
      add_bias(index, projected_ + index * rows * hidden_, rows);
      if (index != 2 || !resets_after_product()) {
        add_bias(gates_ + index, projected_ + index * rows * hidden_, rows);
      }
    }
    if (rows > 0) {
      add_product(call_, state_.of_input, call_.input(kData).data<T>(),
                  matrix(kWeights, layer_.packed_weights, state_.of_input, 0), projected_,
                  for_products_);
    }
  }

  // Negative once the sequence is over.
  int64_t time_of(int64_t step, int64_t item) const {
    const int64_t length = lengths_.empty() ? state_.steps : lengths_[item];
    const bool reverse = direction_ == 1 || param_.way() == RecurrentParam::Direction::kReverse;
    return step >= length ? -1 : reverse ? length - 1 - step : step;
  }

  // The offset of an item's row in a tensor that has `steps` states for each direction.
  int64_t offset_of(int64_t item, int64_t time = 0, int64_t steps = 1) const {
    const int64_t slot = time * directions_ + direction_;
    return (param_.batch_first ? item * steps * directions_ + slot : slot * state_.batch + item) *
           hidden_;
  }

  void load_state(int input, T* target) const {
    std::fill_n(target, size_, 0);
    for (int64_t item = 0; call_.has_input(input) && item < state_.batch; ++item) {
      std::copy_n(call_.input(input).data<T>() + offset_of(item), hidden_, target + item * hidden_);
    }
  }

  void load_gates(int64_t step) const {
    for (int64_t item = 0; item < state_.batch; ++item) {
      const int64_t time = max<int64_t>(time_of(step, item), 0);
      const int64_t row =
          param_.batch_first ? item * state_.steps + time : time * state_.batch + item;
      for (int64_t index = 0; index < gates_; ++index) {
        std::copy_n(projected_ + (index * state_.of_input.rows + row) * hidden_, hidden_,
                    gate(index) + item * hidden_);
      }
    }
  }

  void store_step(int64_t step) const {
    for (int64_t item = 0; item < state_.batch; ++item) {
      const auto store = [&](int output, const T* source, int64_t offset) {
        if (T* target = optional_output<T>(call_, output)) {
          std::copy_n(source + item * hidden_, hidden_, target + offset);
        }
      };
      const int64_t time = time_of(step, item);
      if (time >= 0) {
        store(kAll, h_, offset_of(item, time, state_.steps));
      }
      if (time >= 0 && time_of(step + 1, item) < 0) {
        store(kFinalH, h_, offset_of(item));
        store(kFinalC, c_, offset_of(item));
      }
    }
  }

  void activate(int function, T* values) const {
    for (int64_t i = 0; param_.clip && i < size_; ++i) {
      values[i] = std::clamp<T>(values[i], -*param_.clip, *param_.clip);
    }
    layer_.functions[direction_][function](values, size_);
  }

  void add_peephole(int64_t index) const {
    for (int64_t item = 0; call_.has_input(kPeepholes) && item < state_.batch; ++item) {
      const T* weights = call_.input(kPeepholes).data<T>() + (direction_ * 3 + index) * hidden_;
      T* row = gate(index) + item * hidden_;
      multiply_add_(row, hidden_, weights, c_ + item * hidden_, row);
    }
  }

  void step_lstm() const {
    enum Gate { kInput, kOutput, kForget, kCandidate };
    for (const Gate index : {kInput, kForget}) {
      add_peephole(index);
      activate(0, gate(index));
    }
    if (param_.input_forget) {
      std::transform(gate(kInput), gate(kInput) + size_, gate(kForget), [](T x) { return 1 - x; });
    }
    activate(1, gate(kCandidate));
    multiply_(c_, size_, c_, gate(kForget));
    multiply_add_(c_, size_, gate(kInput), gate(kCandidate), c_);

    add_peephole(kOutput);
    activate(0, gate(kOutput));
    std::copy_n(c_, size_, h_);
    layer_.functions[direction_][2](h_, size_);
    multiply_(h_, size_, h_, gate(kOutput));
  }

  void step_gru() const {
    enum Gate { kUpdate, kReset, kCandidate };
    T* candidate = gate(kCandidate);
    activate(0, gate(kUpdate));
    activate(0, gate(kReset));

    if (resets_after_product()) {
      std::fill_n(spare_, size_, 0);
      add_bias(gates_ + kCandidate, spare_, state_.batch);
      add_product(call_, state_.of_last_gate, h_, recurrence(kCandidate), spare_, for_products_);
      multiply_add_(candidate, size_, gate(kReset), spare_, candidate);
    } else {
      multiply_(spare_, size_, gate(kReset), h_);
      add_product(call_, state_.of_last_gate, spare_, recurrence(kCandidate), candidate,
                  for_products_);
    }
    activate(1, candidate);

    subtract_(h_, size_, h_, candidate);
    multiply_add_(h_, size_, gate(kUpdate), h_, candidate);
  }

  static cpu::RowKernel kernel(ElementOp op) {
    return cpu::find_kernel(op, scalar_type(kDataTypeOf<T>));
  }

  const Call& call_;
  const RecurrentParam& param_;
  const RecurrentLayer& layer_;
  const RecurrentState& state_;
  int64_t direction_;

  int64_t directions_ = param_.directions();
  int64_t gates_ = gate_count(layer_.cell);
  int64_t hidden_ = state_.hidden;
  int64_t size_ = state_.batch * hidden_;
  Integers lengths_ = input_or_field(call_, kLengths);

  T* projected_ = workspace_at<T>(call_, state_.projected);
  T* h_ = gate(4);
  T* c_ = gate(5);
  T* spare_ = gate(6);
  void* for_products_ = workspace_at(call_, state_.for_products);

  cpu::RowKernel add_ = kernel(ElementOp::kAdd);
  cpu::RowKernel subtract_ = kernel(ElementOp::kSubtract);
  cpu::RowKernel multiply_ = kernel(ElementOp::kMultiply);
  cpu::RowKernel multiply_add_ = kernel(ElementOp::kMultiplyAdd);
};

class Recurrent : public RealPlugin<Recurrent, RecurrentParam> {
 public:
  static void infer_output_shapes(ShapeContext& node, const RecurrentParam& param) {
    infer_recurrent(node, param);
  }

  bool accept(Node node) {
    layer_ = {cell_of(node), gate_functions(node)};
    packs_ = computed_type(node.input(kData)) == ScalarType::kFloat32 &&
             node.input(kWeights).is_constant() && node.input(kRecurrence).is_constant();
    return true;
  }

  void formats(Formats& formats) const {
    Format& format = formats.add();
    if (packs_) {
      format.packed(kWeights).packed(kRecurrence);
    }
  }

  void initialize(const Setup& setup) {
    if (packs_) {
      layer_.packed_weights = pack_gates(setup, kWeights);
      layer_.packed_recurrence = pack_gates(setup, kRecurrence);
    }
  }

  RecurrentState configure(const Setup& setup) const {
    const Tensor x = setup.input(kData);
    const Tensor recurrence = setup.input(kRecurrence);
    const int64_t batch = x.dim(param().batch_first ? 0 : 1);
    const int64_t hidden = recurrence.dim(2);
    const int64_t gates = gate_count(layer_.cell);

    RecurrentState state{
        .steps = x.dim(param().batch_first ? 1 : 0),
        .batch = batch,
        .hidden = hidden,
        .of_input = gate_products(gates, x.size(0, 2), setup.input(kWeights), hidden, packs_),
        .of_state =
            gate_products(layer_.cell == Cell::kGru ? 2 : gates, batch, recurrence, hidden, packs_),
        .of_last_gate = gate_products(1, batch, recurrence, hidden, packs_)};

    WorkspacePlan workspace;
    state.projected = workspace.add(gates * x.size(0, 2) * hidden * element_bytes(x));
    state.arrays = workspace.add(kRecurrentArrays * batch * hidden * element_bytes(x));
    state.for_products = workspace.add(setup, state.of_input);
    workspace.add(setup, state.of_state);
    workspace.add(setup, state.of_last_gate);
    workspace.reserve(setup);
    return state;
  }

  template <class T>
  void enqueue(const Call& call, const RecurrentState& state) const {
    for (const int64_t length : input_or_field(call, kLengths)) {
      require(0 <= length && length <= state.steps, "a sequence's length is ", length,
              ", but must be from 0 to ", state.steps);
    }
    for (int output = 0; output < call.output_count(); ++output) {
      if (call.has_output(output)) {
        fill(call, call.output(output), {});
      }
    }
    for (int64_t direction = 0; direction < param().directions(); ++direction) {
      RecurrentPass<T>(call, param(), layer_, state, direction).run();
    }
  }

 private:
  const float* pack_gates(const Setup& setup, int input) const {
    const int64_t hidden = setup.input(kRecurrence).dim(2);
    const MatmulShape shape = gate_products(1, 1, setup.input(input), hidden, true);
    const int64_t count = param().directions() * gate_count(layer_.cell);
    const auto fill = [&](const float* original, float* packed) {
      for (int64_t i = 0; i < count; ++i) {
        shape.pack_b(original + i * hidden * shape.depth, packed + i * shape.packed_b_size(),
                     parallel_of(setup));
      }
    };
    return cpu::pack_floats(setup, input, concat("gates", count), count * shape.packed_b_size(),
                            fill);
  }

  RecurrentLayer layer_;
  bool packs_ = false;
};

REGISTER_PLUGIN(Recurrent, "", "RNN").versions(7).inputs(3, 6).outputs(0, 2);
REGISTER_PLUGIN(Recurrent, "", "GRU").versions(7).inputs(3, 6).outputs(0, 2);
REGISTER_PLUGIN(Recurrent, "", "LSTM").versions(7).inputs(3, 8).outputs(0, 3);

}  // namespace
}  // namespace mini_infer::cpu_packs
