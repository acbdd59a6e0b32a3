#pragma once

// From indices that are data to offsets, and reading and writing at those.

#include <optional>

#include "kernels/cpu/basic/elementwise.h"

namespace mini_infer::cpu {

// Where the indices point.
struct Addressing {
  struct Coordinate {
    int64_t size;
    int64_t stride;  // In slices.
  };

  StridedLoop places;  // A step for each index. Operand 1 is where an index of zeros would point.
  std::vector<Coordinate> coordinates;
  int64_t slice_length = 1;
};

// A number for each coordinate of each place. It may count from the end of its axis.
struct Indices {
  ScalarType type = ScalarType::kInt64;  // or kInt32
  const void* data = nullptr;
};

// After this, what was written is of no use.
struct IndexOutside {
  int64_t index;
  int64_t size;
};

// Writes the offset of each place's slice.
std::optional<IndexOutside> find_offsets(const Addressing& addressing, const Indices& indices,
                                         int64_t* offsets, const Parallel& parallel);

// Copies each place's slice.
std::optional<IndexOutside> gather_by_indices(const Addressing& addressing, const Indices& indices,
                                              int64_t element_bytes, const void* source,
                                              void* target, const Parallel& parallel);

// target[offsets[i]] = combine(target[offsets[i]], updates[i]), in order, for whole slices.
struct SliceScatter {
  const int64_t* offsets = nullptr;
  int64_t count = 0;
  int64_t slice_length = 1;
  ScalarType type = ScalarType::kFloat32;
  std::optional<ElementOp> combine;  // without it, the update replaces the slice
};

void scatter_slices(const SliceScatter& scatter, const void* updates, void* target);

// Each slice becomes the mean of itself and its updates, without overflow. Integers round down.
void scatter_means(const SliceScatter& scatter, const void* updates, void* target);

}  // namespace mini_infer::cpu
