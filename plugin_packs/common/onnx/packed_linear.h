// Linear layers whose weights stay as codes of a few bits, and layers with a choice of weights.
#pragma once

#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/onnx/checks.h"
#include "plugin_packs/common/onnx/stock_domain.h"

namespace mini_infer::onnx_ops {

// Both operators compute y = x * W + bias. With a choice, which is int64 and has an entry for each
// row of x, there are several matrices and biases, and each row takes its own.
struct ChosenWeights {
  enum Input { kData, kWeights, kBias, kChoice };
};

// Its weights are floats, as [matrices, columns, depth].
inline constexpr Operator kExpertLinear{kStockDomain, "ExpertLinear", 1};

// W = (code - zero_point) * scale, where each block of a column has a scale and a zero point.
//
// The weights are bytes: the codes of one column after another, low bits first. Their shapes do not
// matter, nor do those of the scales and the zero points, which are floats in the same order. A
// column may have more codes than the depth, or fewer: those that it lacks are 0.
inline constexpr Operator kPackedLinear{kStockDomain, "PackedLinear", 1};

struct PackedLinearParam : ChosenWeights {
  enum PackedInput { kScales = kChoice + 1, kZeroPoints };

  // The depth and the blocks are multiples of this.
  static constexpr int64_t kDepthStep = 16;

  int64_t matrices = 1;
  int64_t columns = 0;
  int64_t bits = 4;
  int64_t block_size = kDepthStep;
  std::vector<float> levels;     // If given, a 4-bit code stands for levels[code] * scale.
  bool may_round_input = false;  // To 8 bits, with a scale for each block.

  void fields(Fields& field) {
    field("matrices", matrices);
    field("columns", columns);
    field("bits", bits);
    field("block_size", block_size);
    field("levels", levels);
    field("may_round_input", may_round_input);
  }
};

struct PackedWeights {
  Value codes;
  Value scales;
  Value zero_points;
};

// Pads x to a depth that the operator takes.
inline Value add_packed_linear(Builder& build, Value x, const PackedWeights& weights,
                               const PackedLinearParam& param, Value bias = {}, Value choice = {}) {
  constexpr int64_t kStep = PackedLinearParam::kDepthStep;
  const Value padded = build.pad(x, -1, 0, ceil_divide(x.dim(-1), kStep) * kStep - x.dim(-1));
  const std::vector inputs = {padded, weights.codes,  bias,
                              choice, weights.scales, weights.zero_points};
  return build.patch().add_node(kPackedLinear, inputs, param).output();
}

}  // namespace mini_infer::onnx_ops
