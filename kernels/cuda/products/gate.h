#pragma once

#include "kernels/cuda/activation.h"
#include "kernels/cuda/types.h"

namespace mini_infer::cuda {

// x has twice y's columns: y is the activation of their first half, times the second half.
void gate_halves(const Activation& activation, Type type, int64_t rows, int64_t columns,
                 const void* x, void* y, cudaStream_t stream);

}  // namespace mini_infer::cuda
