#pragma once

#include "kernels/cuda/activation.h"
#include "kernels/cuda/types.h"

// Outputs are dense, and may be an input of the same shape and type.
namespace mini_infer::cuda {

// y = activation(x + bias + residual), for floats. The bias repeats every `channels` elements;
// it and the residual may be null.
void bias_activation(const Activation& activation, Type type, int64_t count, int64_t channels,
                     const void* x, const void* bias, const void* residual, void* y,
                     cudaStream_t stream);

// Keeps the elements of each matrix on one side of a diagonal, which is included, and zeroes the
// rest.
struct Triangle {
  int64_t matrices;
  int64_t rows;
  int64_t columns;
  int64_t diagonal;
  bool upper;
};

void keep_triangle(size_t element_size, const Triangle& triangle, const void* x, void* y,
                   cudaStream_t stream);

}  // namespace mini_infer::cuda
