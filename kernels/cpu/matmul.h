#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/parallel.h"

namespace mini_infer::cpu {

// A batch of products of dense matrices: output[i] = epilogue(scale * a[pair.a] * b[pair.b]).
struct MatmulShape {
  struct Pair {
    int64_t a = 0;
    int64_t b = 0;
  };

  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  bool transpose_a = false;  // A is stored as [depth][rows]
  bool transpose_b = false;  // B is stored as [columns][depth]
  bool b_is_packed = false;  // B is what pack_b wrote, and includes the scale
  float scale = 1;
  std::vector<Pair> pairs = std::vector<Pair>(1);

  // In floats, for one matrix of B.
  int64_t packed_b_size() const;
  void pack_b(const float* b, float* packed, const Parallel& parallel) const;

  int64_t workspace_size(int32_t threads) const;
};

struct MatmulOperands {
  const float* a = nullptr;
  const float* b = nullptr;
  float* output = nullptr;
  Epilogue epilogue;
  float* workspace = nullptr;
};

void matmul(const MatmulShape& shape, const MatmulOperands& operands, const Parallel& parallel);

}  // namespace mini_infer::cpu
