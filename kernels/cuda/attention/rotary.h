#pragma once

#include "kernels/cuda/fault.h"

namespace mini_infer::cuda {

// Turns the first pairs of each head by their angles, and copies the rest. A pair's members are
// neighbours if they are interleaved, and otherwise `pairs` apart.
struct Rotation {
  Type type = Type::kFloat32;
  int64_t batch = 0;
  int64_t heads = 0;
  int64_t length = 0;
  int64_t head_size = 0;
  int64_t pairs = 0;
  bool heads_first = false;  // Otherwise the heads come after the tokens.
  bool is_interleaved = false;

  // These give a token's row of the tables, or its entry of the positions if there are any.
  int64_t sequence_stride = 0;
  int64_t token_stride = 0;
  const int64_t* positions = nullptr;
  int64_t table_rows = 0;

  const void* x = nullptr;
  const void* cosines = nullptr;
  const void* sines = nullptr;
  void* y = nullptr;
  IndexFault* fault = nullptr;
};

void rotate_heads(const Rotation& arguments, cudaStream_t stream);

}  // namespace mini_infer::cuda
