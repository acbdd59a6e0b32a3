#pragma once

// RNN, GRU and LSTM. The input's share of every step is one product, made first. Each gate has an
// array of its own, so that a step is a few operations on whole arrays.

#include <optional>
#include <span>

#include "kernels/cpu/basic/elementwise.h"
#include "kernels/cpu/matmul.h"

namespace mini_infer::cpu {

// The values are the numbers of gates.
enum class Cell { kPlain = 1, kGru = 3, kLstm = 4 };

// outer * kernel(inner * x + shift), where there may be no kernel.
struct GateFunction {
  RowKernel kernel;
  float inner = 1;
  float shift = 0;
  float outer = 1;

  template <typename T>
  void operator()(T* values, int64_t count) const {
    for (int64_t i = 0; (inner != 1 || shift != 0) && i < count; ++i) {
      values[i] = inner * values[i] + shift;
    }
    if (kernel) {
      kernel(values, count, values);
    }
    for (int64_t i = 0; outer != 1 && i < count; ++i) {
      values[i] *= outer;
    }
  }
};

// ONNX's f, g and h.
using GateFunctions = std::array<GateFunction, 3>;

struct RecurrentLayer {
  Cell cell = Cell::kPlain;
  std::vector<GateFunctions> functions;  // for each direction, of which a second runs backwards
  bool reverse = false;                  // the first runs backwards
  bool batch_first = false;
  bool linear_before_reset = false;
  bool input_forget = false;
  bool rounds_state = false;  // to 256 levels, where it enters a product
  std::optional<float> clip;

  int64_t gates() const { return static_cast<int64_t>(cell); }
  int64_t directions() const { return std::ssize(functions); }
};

// `gates` products of one [rows][depth] matrix, each with a [hidden][depth] matrix of weights.
MatmulShape gate_products(int64_t gates, int64_t rows, int64_t depth, int64_t hidden,
                          bool is_packed);

struct RecurrentShape {
  // The gates, and the two states and a spare array after them.
  static constexpr int64_t kStepArrays = 7;

  int64_t steps = 0;
  int64_t batch = 0;
  int64_t hidden = 0;
  MatmulShape of_input;
  MatmulShape of_state;  // for a GRU, without the last gate
  MatmulShape of_last_gate;
};

// Laid out as in ONNX. Where the products say so, each gate's weights and recurrence are packed.
template <typename T>
struct RecurrentOperands {
  const T* input = nullptr;
  const T* weights = nullptr;
  const T* recurrence = nullptr;

  // These are optional. The outputs must start as zeros.
  const T* bias = nullptr;
  std::span<const int64_t> lengths;
  const T* initial_h = nullptr;
  const T* initial_c = nullptr;
  const T* peepholes = nullptr;
  T* all_h = nullptr;
  T* final_h = nullptr;
  T* final_c = nullptr;

  T* projected = nullptr;        // room for [directions][gates][steps * batch][hidden]
  T* step_arrays = nullptr;      // room for [directions][kStepArrays][batch][hidden]
  void* for_products = nullptr;  // the workspace of any of the three products
};

template <typename T>
void run_recurrent(const RecurrentLayer& layer, const RecurrentShape& shape,
                   const RecurrentOperands<T>& operands, const Parallel& parallel);

}  // namespace mini_infer::cpu
