#pragma once

// From indices that are data to offsets, and writing at those. copy.h reads at them.

#include <optional>

#include "kernels/cpu/basic/elementwise.h"

namespace mini_infer::cpu {

// Writes operand 1's offset at each step of the loop.
void list_offsets(const StridedLoop& loop, int64_t* offsets, const Parallel& parallel);

struct IndexList {
  ScalarType type = ScalarType::kInt64;  // or kInt32
  const void* first = nullptr;
  int64_t count = 0;
  int64_t step = 1;
};

// offsets[i] += indices[i] * stride, where an index may count from the end of an axis of `size`.
// Returns an index that is outside the axis, if there is one. The offsets are then of no use.
std::optional<int64_t> add_indices(const IndexList& indices, int64_t size, int64_t stride,
                                   int64_t* offsets, const Parallel& parallel);

// target[offsets[i]] = combine(target[offsets[i]], updates[i]), in order, for whole slices.
struct SliceScatter {
  const int64_t* offsets = nullptr;
  int64_t count = 0;
  int64_t slice_length = 1;
  ScalarType type = ScalarType::kFloat32;
  RowKernel combine;  // without it, the update replaces the slice
};

void scatter_slices(const SliceScatter& scatter, const void* updates, void* target);

// Each slice becomes the mean of itself and its updates, without overflow. Integers round down.
void scatter_means(const SliceScatter& scatter, const void* updates, void* target);

}  // namespace mini_infer::cpu
