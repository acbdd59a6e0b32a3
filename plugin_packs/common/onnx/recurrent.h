// RNN, GRU and LSTM.
#pragma once

#include "plugin_packs/common/onnx/checks.h"
#include "plugin_packs/common/onnx/stock_domain.h"

namespace mini_infer::onnx_ops {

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

// An LSTM that rounds its state to bytes before each product, as DynamicQuantizeLinear would.
inline constexpr const char* kRoundingLstm = "RoundingLSTM";

inline int64_t gate_count(Node node) {
  return node.is("RNN") ? 1 : node.is("GRU") ? 3 : 4;
}

}  // namespace mini_infer::onnx_ops
