#pragma once

#include "kernels/cuda/types.h"

namespace mini_infer::cuda {

// Transpose, Slice, Expand, Concat and Split are all this, with the right strides.
void strided_copy(size_t element_size, const Shape& shape, const Operand& source, void* destination,
                  const Strides& destination_strides, cudaStream_t stream);

// Changes the element type and, through the source's strides, the layout. The result is dense.
void convert(const Shape& shape, Type from, const Operand& source, Type to, void* destination,
             Overflow overflow, cudaStream_t stream);

// `value` points to one element in host memory.
void fill(size_t element_size, int64_t count, const void* value, void* y, cudaStream_t stream);

// y[i] = start + i * step
void integer_range(Type type, int64_t count, int64_t start, int64_t step, void* y,
                   cudaStream_t stream);
void float_range(Type type, int64_t count, float start, float step, void* y, cudaStream_t stream);

}  // namespace mini_infer::cuda
