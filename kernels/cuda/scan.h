#pragma once

#include "kernels/cuda/types.h"

// Work along an axis where the order matters. Floats, int32 and int64.
namespace mini_infer::cuda {

struct Extremum {
  bool largest = true;
  bool last_of_equals = false;
};

// A NaN beats every number.
void find_extremum(Type type, const AxisSplit& shape, const Extremum& wanted, const void* x,
                   int64_t* indices, cudaStream_t stream);

struct RunningSum {
  bool exclusive = false;
  bool backwards = false;
};

void running_sum(Type type, const AxisSplit& shape, const RunningSum& kind, const void* x, void* y,
                 cudaStream_t stream);

}  // namespace mini_infer::cuda
