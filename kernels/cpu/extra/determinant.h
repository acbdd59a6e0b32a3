#pragma once

#include "kernels/cpu/parallel.h"

namespace mini_infer::cpu {

// Of `count` square matrices, which it overwrites.
template <typename T>
void determinants(double* matrices, int64_t count, int64_t size, T* output,
                  const Parallel& parallel);

}  // namespace mini_infer::cpu
