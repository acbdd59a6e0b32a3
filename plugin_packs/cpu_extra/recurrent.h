// What RNN, GRU and LSTM say about themselves.
#pragma once

#include "plugin_packs/cpu_extra/rules.h"

namespace mini_infer::cpu_packs {

enum class Cell { kPlain, kGru, kLstm };

struct RecurrentParam {
  enum Input { kData, kWeights, kRecurrence, kBias, kLengths, kInitialH, kInitialC, kPeepholes };
  enum Output { kAll, kFinalH, kFinalC };
  enum class Direction { kForward, kReverse, kBoth };

  std::string direction = "forward";
  std::optional<int64_t> hidden_size;
  std::optional<float> clip;
  std::vector<std::string> activations;
  std::vector<float> activation_alpha;
  std::vector<float> activation_beta;
  bool batch_first = false;
  bool linear_before_reset = false;
  bool input_forget = false;

  void fields(Fields& field) {
    field("direction", direction);
    field("hidden_size", hidden_size);
    field("clip", clip);
    field("activations", activations);
    field("activation_alpha", activation_alpha);
    field("activation_beta", activation_beta);
    field("layout", batch_first);
    field("linear_before_reset", linear_before_reset);
    field("input_forget", input_forget);
  }

  Direction way() const {
    return choice<Direction>("direction", direction, {"forward", "reverse", "bidirectional"});
  }

  int64_t directions() const { return way() == Direction::kBoth ? 2 : 1; }
};

inline Cell cell_of(Node node) {
  return node.is("LSTM") ? Cell::kLstm : node.is("GRU") ? Cell::kGru : Cell::kPlain;
}

inline int64_t gate_count(Cell cell) {
  return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1;
}

// outer * kernel(inner * x + shift), where there may be no kernel.
struct GateFunction {
  cpu::RowKernel kernel;
  float inner = 1;
  float shift = 0;
  float outer = 1;

  template <class T>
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

// An entry for each direction.
std::vector<GateFunctions> gate_functions(Node node);

void infer_recurrent(ShapeContext& node, const RecurrentParam& param);

}  // namespace mini_infer::cpu_packs
