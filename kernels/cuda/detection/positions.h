// Results whose number the data decides. They are counted first, so that the caller can allocate.
#pragma once

#include "kernels/cuda/types.h"

namespace mini_infer::cuda {

// Turns the counts of the parts into the place of each one's first result, and writes the total
// after the last. It waits for the stream, and returns that total.
int64_t accumulate_counts(int* counts, int64_t parts, cudaStream_t stream);

// The coordinates of the elements that are not zero, in order, as [axis][element].
struct NonZero {
  static constexpr int kMostAxes = 8;
  static constexpr int kMostParts = 2048;
  static constexpr size_t kWorkspaceBytes = (kMostParts + 1) * sizeof(int);

  Type type;
  Shape shape;
  const void* x;
  void* workspace;
};

// It waits for the stream.
int64_t count_non_zero(const NonZero& search, cudaStream_t stream);

// After count_non_zero, with the same workspace.
void write_non_zero(const NonZero& search, int64_t* coordinates, cudaStream_t stream);

}  // namespace mini_infer::cuda
