// A linear layer on so few rows that reading the weights is all that takes time.
#pragma once

#include "kernels/cuda/activation.h"
#include "kernels/cuda/products/packed_linear.h"

namespace mini_infer::cuda {

// y = activation(x * W + bias + residual). With a gate, W and the bias have twice y's columns and
// there is no residual: y is the activation of their first half, times the second half.
//
// The weights and the norm's scale are read before the previous kernel ends, so no kernel in the
// stream may write them. The residual may be y.
struct FewRowsLinear {
  Type type = Type::kFloat16;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  Activation activation;
  bool is_gated = false;

  const void* x = nullptr;
  const void* weights = nullptr;  // [columns, depth], unless `packed` has codes
  PackedWeights packed;
  const void* bias = nullptr;
  const void* residual = nullptr;
  void* y = nullptr;

  // If given, each row of x is first divided by its root mean square, and multiplied by this.
  const void* norm_scale = nullptr;
  float epsilon = 0;
};

// Neither looks at the pointers to x, y, the bias or the residual.
bool suits_few_rows(const FewRowsLinear& layer);
bool few_rows_can_normalize(const FewRowsLinear& layer);

void few_rows_linear(const FewRowsLinear& layer, cudaStream_t stream);

}  // namespace mini_infer::cuda
