#include "kernels/cpu/extra/recurrent.h"

#include <cmath>

#include "kernels/cpu/extra/products.h"

namespace mini_infer::cpu {
namespace {

// One direction of one run.
template <typename T>
class RecurrentPass {
 public:
  RecurrentPass(const RecurrentLayer& layer, const RecurrentShape& shape,
                const RecurrentOperands<T>& operands, const Parallel& parallel, int64_t direction)
      : layer_(layer),
        shape_(shape),
        operands_(operands),
        parallel_(parallel),
        direction_(direction) {}

  void prepare() const {
    load_state(operands_.initial_h, h_);
    load_state(operands_.initial_c, c_);
    project_input();
  }

  void run() const {
    for (int64_t step = 0; step < shape_.steps; ++step) {
      load_gates(step);
      add_gate_products(shape_.of_state, layer_.rounds_state ? round_state() : h_,
                        operands_.recurrence, 0, gate(0));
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
  T* gate(int64_t index) const {
    return operands_.step_arrays + (direction_ * RecurrentShape::kStepArrays + index) * size_;
  }

  // output += rows * this direction's matrices, from those of one gate on.
  void add_gate_products(const MatmulShape& product, const T* rows, const T* matrices,
                         int64_t first_gate, T* output) const {
    const int64_t matrix_size =
        product.b_is_packed ? product.packed_b_size() : product.depth * hidden_;
    add_matmul(product, rows, matrices + (direction_ * gates_ + first_gate) * matrix_size, output,
               operands_.for_products, parallel_);
  }

  // The levels span the state's range and include zero, as DynamicQuantizeLinear's do.
  const T* round_state() const {
    constexpr T kHighestLevel = 255;
    T low = 0;
    T high = 0;
    for (int64_t i = 0; i < size_; ++i) {
      low = std::min(low, h_[i]);
      high = std::max(high, h_[i]);
    }

    const T step = high == low ? 1 : (high - low) / kHighestLevel;
    const T lowest = -std::rint(-low / step);
    for (int64_t i = 0; i < size_; ++i) {
      spare_[i] = std::clamp(std::rint(h_[i] / step), lowest, lowest + kHighestLevel) * step;
    }
    return spare_;
  }

  // Biases 0 to gates - 1 go with the input, and the rest with the state.
  void add_bias(int64_t index, T* rows, int64_t count) const {
    if (operands_.bias != nullptr) {
      const T* bias = operands_.bias + (direction_ * 2 * gates_ + index) * hidden_;
      for (int64_t row = 0; row < count; ++row) {
        add_(rows + row * hidden_, hidden_, rows + row * hidden_, bias);
      }
    }
  }

  bool resets_after_product() const {
    return layer_.cell == Cell::kGru && layer_.linear_before_reset;
  }

  void project_input() const {
    const int64_t rows = shape_.of_input.rows;
    std::fill_n(projected_, gates_ * rows * hidden_, 0);
    for (int64_t index = 0; index < gates_; ++index) {
      add_bias(index, projected_ + index * rows * hidden_, rows);
      if (index != 2 || !resets_after_product()) {
        add_bias(gates_ + index, projected_ + index * rows * hidden_, rows);
      }
    }
    if (rows > 0) {
      add_gate_products(shape_.of_input, operands_.input, operands_.weights, 0, projected_);
    }
  }

  // Negative once the sequence is over.
  int64_t time_of(int64_t step, int64_t item) const {
    const int64_t length = operands_.lengths.empty() ? shape_.steps : operands_.lengths[item];
    const bool reverse = direction_ == 1 || layer_.reverse;
    return step >= length ? -1 : reverse ? length - 1 - step : step;
  }

  // The offset of an item's row in a tensor that has `steps` states for each direction.
  int64_t offset_of(int64_t item, int64_t time = 0, int64_t steps = 1) const {
    const int64_t slot = time * directions_ + direction_;
    return (layer_.batch_first ? item * steps * directions_ + slot : slot * shape_.batch + item) *
           hidden_;
  }

  void load_state(const T* initial, T* target) const {
    std::fill_n(target, size_, 0);
    for (int64_t item = 0; initial != nullptr && item < shape_.batch; ++item) {
      std::copy_n(initial + offset_of(item), hidden_, target + item * hidden_);
    }
  }

  void load_gates(int64_t step) const {
    for (int64_t item = 0; item < shape_.batch; ++item) {
      const int64_t time = std::max<int64_t>(time_of(step, item), 0);
      const int64_t row =
          layer_.batch_first ? item * shape_.steps + time : time * shape_.batch + item;
      for (int64_t index = 0; index < gates_; ++index) {
        std::copy_n(projected_ + (index * shape_.of_input.rows + row) * hidden_, hidden_,
                    gate(index) + item * hidden_);
      }
    }
  }

  void store_step(int64_t step) const {
    for (int64_t item = 0; item < shape_.batch; ++item) {
      const auto store = [&](T* target, const T* source, int64_t offset) {
        if (target != nullptr) {
          std::copy_n(source + item * hidden_, hidden_, target + offset);
        }
      };
      const int64_t time = time_of(step, item);
      if (time >= 0) {
        store(operands_.all_h, h_, offset_of(item, time, shape_.steps));
      }
      if (time >= 0 && time_of(step + 1, item) < 0) {
        store(operands_.final_h, h_, offset_of(item));
        store(operands_.final_c, c_, offset_of(item));
      }
    }
  }

  void activate(int function, T* values) const {
    for (int64_t i = 0; layer_.clip && i < size_; ++i) {
      values[i] = std::clamp<T>(values[i], -*layer_.clip, *layer_.clip);
    }
    layer_.functions[direction_][function](values, size_);
  }

  void add_peephole(int64_t index) const {
    for (int64_t item = 0; operands_.peepholes != nullptr && item < shape_.batch; ++item) {
      const T* weights = operands_.peepholes + (direction_ * 3 + index) * hidden_;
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
    if (layer_.input_forget) {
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
      add_bias(gates_ + kCandidate, spare_, shape_.batch);
      add_gate_products(shape_.of_last_gate, h_, operands_.recurrence, kCandidate, spare_);
      multiply_add_(candidate, size_, gate(kReset), spare_, candidate);
    } else {
      multiply_(spare_, size_, gate(kReset), h_);
      add_gate_products(shape_.of_last_gate, spare_, operands_.recurrence, kCandidate, candidate);
    }
    activate(1, candidate);

    subtract_(h_, size_, h_, candidate);
    multiply_add_(h_, size_, gate(kUpdate), h_, candidate);
  }

  static RowKernel kernel(ElementOp op) {
    return find_kernel(op, std::is_same_v<T, float> ? ScalarType::kFloat32 : ScalarType::kFloat64);
  }

  const RecurrentLayer& layer_;
  const RecurrentShape& shape_;
  const RecurrentOperands<T>& operands_;
  const Parallel& parallel_;
  int64_t direction_;

  int64_t directions_ = layer_.directions();
  int64_t gates_ = layer_.gates();
  int64_t hidden_ = shape_.hidden;
  int64_t size_ = shape_.batch * hidden_;

  T* projected_ = operands_.projected + direction_ * gates_ * shape_.of_input.rows * hidden_;
  T* h_ = gate(4);
  T* c_ = gate(5);
  T* spare_ = gate(6);

  RowKernel add_ = kernel(ElementOp::kAdd);
  RowKernel subtract_ = kernel(ElementOp::kSubtract);
  RowKernel multiply_ = kernel(ElementOp::kMultiply);
  RowKernel multiply_add_ = kernel(ElementOp::kMultiplyAdd);
};

}  // namespace

MatmulShape gate_products(int64_t gates, int64_t rows, int64_t depth, int64_t hidden,
                          bool is_packed) {
  MatmulShape shape{.rows = rows,
                    .depth = depth,
                    .columns = hidden,
                    .transpose_b = true,
                    .b_is_packed = is_packed};
  for (int64_t gate = 1; gate < gates; ++gate) {
    shape.pairs.push_back({0, gate});
  }
  return shape;
}

template <typename T>
void run_recurrent(const RecurrentLayer& layer, const RecurrentShape& shape,
                   const RecurrentOperands<T>& operands, const Parallel& parallel) {
  // With a thread each, the directions never wait for each other. That beats sharing every step
  // unless there are many threads and much to share. Packed products need no workspace on one.
  constexpr int64_t kSmallStep = 256 * 1024;
  const int64_t step_work = shape.batch * layer.gates() * shape.hidden * shape.hidden;
  const bool side_by_side = layer.directions() == 2 && shape.of_state.b_is_packed &&
                            (parallel.threads() <= 2 || step_work <= kSmallStep);
  const Parallel alone;

  for (int64_t direction = 0; direction < layer.directions(); ++direction) {
    RecurrentPass<T>(layer, shape, operands, parallel, direction).prepare();
  }
  (side_by_side ? parallel : alone)
      .for_each(layer.directions(), [&](int64_t direction, int32_t /*worker*/) {
        RecurrentPass<T>(layer, shape, operands, side_by_side ? alone : parallel, direction).run();
      });
}

template void run_recurrent(const RecurrentLayer&, const RecurrentShape&,
                            const RecurrentOperands<float>&, const Parallel&);
template void run_recurrent(const RecurrentLayer&, const RecurrentShape&,
                            const RecurrentOperands<double>&, const Parallel&);

}  // namespace mini_infer::cpu
