#pragma once

#include <span>

#include "kernels/cpu/matmul.h"

namespace mini_infer::cpu {

// output += a * b. Only float32 needs the workspace, and can have a packed b.
template <typename T>
void add_matmul(const MatmulShape& shape, const T* a, const T* b, T* output, void* workspace,
                const Parallel& parallel);

// Each token is multiplied by the weights of each of the groups that it has chosen.
template <typename T>
struct GroupedMatmul {
  int64_t groups = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t choices_per_token = 0;
  bool transpose_weights = false;

  std::span<const int64_t> choices;  // each in [0, groups)
  const T* tokens = nullptr;
  const T* weights = nullptr;
  const T* bias = nullptr;  // optional, a row for each group
  T* output = nullptr;      // a row for each choice
};

template <typename T>
void grouped_matmul(const GroupedMatmul<T>& product, const Parallel& parallel);

}  // namespace mini_infer::cpu
