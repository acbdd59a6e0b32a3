// Runs a layer whose rows each choose a matrix, as one product for each matrix.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>

#include "kernels/cpu/sizes.h"
#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/common/onnx/packed_linear.h"

namespace mini_infer::cpu {

class ChosenRows {
 public:
  using Port = onnx_ops::ChosenWeights;

  // Dense rows that have all chosen one matrix.
  struct Group {
    int64_t matrix;
    int64_t rows;
    const float* input;
    const float* bias;
    float* output;
    std::byte* workspace;
  };

  explicit ChosenRows(const sdk::Call& call)
      : rows_(call.output().size(0, call.output().rank() - 1)),
        depth_(call.input(Port::kData).dim(-1)),
        columns_(call.output().dim(-1)),
        has_choice_(call.has_input(Port::kChoice)) {}

  int64_t rows() const { return rows_; }

  // The workspace holds the rows' order and the sorted inputs and outputs, and then the product's.
  int64_t workspace_bytes() const {
    const int64_t row_bytes = sizeof(int64_t) + (depth_ + columns_) * sizeof(float);
    return has_choice_ ? round_up(rows_ * row_bytes, kCacheLineBytes) : 0;
  }

  template <class Multiply>
  void for_each_group(const sdk::Call& call, int64_t matrices, Multiply multiply) const {
    const auto* input = call.input(Port::kData).data<float>();
    const float* bias = optional_floats(call, Port::kBias);
    auto* output = call.output().data<float>();
    std::byte* rest = call.workspace<std::byte>() + workspace_bytes();
    if (!has_choice_) {
      return multiply(Group{0, rows_, input, bias, output, rest});
    }

    const auto* choice = call.input(Port::kChoice).data<int64_t>();
    const std::span order(call.workspace<int64_t>(), rows_);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int64_t row) { return std::pair(choice[row], row); });

    auto* inputs = reinterpret_cast<float*>(order.data() + rows_);
    float* outputs = inputs + rows_ * depth_;
    for (int64_t first = 0, count = 0; first < rows_; first += count) {
      const int64_t matrix = choice[order[first]];
      sdk::require(0 <= matrix && matrix < matrices, "a row chooses the matrix ", matrix, " of ",
                   matrices);
      for (count = 0; first + count < rows_ && choice[order[first + count]] == matrix; ++count) {
        std::copy_n(input + order[first + count] * depth_, depth_, inputs + count * depth_);
      }

      const float* own_bias = bias != nullptr ? bias + matrix * columns_ : nullptr;
      multiply(Group{matrix, count, inputs, own_bias, outputs, rest});
      for (int64_t row = 0; row < count; ++row) {
        std::copy_n(outputs + row * columns_, columns_, output + order[first + row] * columns_);
      }
    }
  }

 private:
  int64_t rows_;
  int64_t depth_;
  int64_t columns_;
  bool has_choice_;
};

}  // namespace mini_infer::cpu
