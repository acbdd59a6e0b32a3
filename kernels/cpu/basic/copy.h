#pragma once

// Moving elements of 1, 2, 4 or 8 bytes, whatever they mean.

#include "kernels/cpu/basic/strided_loop.h"
#include "kernels/cpu/parallel.h"

namespace mini_infer::cpu {

// Operand 0 of the loop is the target, and operand 1 the source. The source's strides may be zero
// or negative, so this transposes, slices, reverses and broadcasts. The two must not overlap.
void copy_strided(const StridedLoop& loop, int64_t element_bytes, const void* source, void* target,
                  const Parallel& parallel);

// Collects one operand's elements at the steps [begin, end) of a loop, side by side.
void collect(const StridedLoop& loop, int operand, int64_t begin, int64_t end,
             int64_t element_bytes, const void* source, void* target);

// Does nothing if the two are the same.
void copy_bytes(const void* source, void* target, int64_t bytes, const Parallel& parallel);

void fill(const void* element, int64_t element_bytes, void* target, int64_t count,
          const Parallel& parallel);

// target[o][i] = source[o][indices[i]], where each item is a slice of `slice_bytes`.
struct SliceGather {
  int64_t outer = 1;
  int64_t source_length = 0;
  int64_t slice_bytes = 0;
  const int64_t* indices = nullptr;  // in [0, source_length)
  int64_t index_count = 0;
};

void gather_slices(const SliceGather& gather, const void* source, void* target,
                   const Parallel& parallel);

}  // namespace mini_infer::cpu
