#pragma once

#include <cstddef>

#include "kernels/cpu/narrow/packed_matrix.h"

namespace mini_infer::cpu {

// output = input * weights + bias, where the input and the output are dense.
struct PackedProduct {
  const float* input = nullptr;
  int64_t rows = 0;
  const uint32_t* weights = nullptr;
  const float* bias = nullptr;  // optional
  float* output = nullptr;
  std::byte* workspace = nullptr;

  // Each block of a row may be rounded to 8 bits, which is several times as fast.
  bool may_round_input = false;
};

// Enough for this many rows, or for fewer.
int64_t packed_workspace_bytes(const PackedFormat& format, int64_t rows, bool may_round_input,
                               int32_t threads);

void multiply_packed(const PackedFormat& format, const PackedProduct& product,
                     const Parallel& parallel);

}  // namespace mini_infer::cpu
