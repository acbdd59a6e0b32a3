// y = x * W + bias, for weights of a few bits, and for rows that each choose their W.
#pragma once

#include "kernels/cuda/fault.h"

namespace mini_infer::cuda {

// The floats are all of one type.
struct ChosenLinear {
  Type type = Type::kFloat32;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  int64_t matrices = 1;
  const void* x = nullptr;
  const void* bias = nullptr;       // optional, [matrices, columns]
  const int64_t* choice = nullptr;  // of each row, if there are several matrices
  void* y = nullptr;
  IndexFault* fault = nullptr;
};

// The weights are [matrices, columns, depth].
void expert_linear(const ChosenLinear& layer, const void* weights, cudaStream_t stream);

// A weight is (code - zero point) * scale. Each array goes column by column, and the codes have
// their low bits first. The depth and the blocks are multiples of 16, and x is aligned to 16 bytes.
struct PackedWeights {
  int bits = 4;
  int block_size = 0;
  const uint8_t* codes = nullptr;
  const float* scales = nullptr;
  const float* zero_points = nullptr;  // by default 2^(bits - 1)
  const float* levels = nullptr;       // if given, what each code stands for
};

void packed_linear(const ChosenLinear& layer, const PackedWeights& weights, cudaStream_t stream);

}  // namespace mini_infer::cuda
