#pragma once

#include "kernels/cuda/types.h"

namespace mini_infer::cuda {

struct Tap {
  int32_t index;
  float weight;
};

// Each of `outputs` places along the axis is a weighted sum of `count` places of the input.
struct TapTable {
  int64_t outputs;
  int64_t count;
  const Tap* taps;  // on the device
};

// Floats only. Resize, and every Pad but the constant one, are this along each axis in turn.
void resample(Type type, const AxisSplit& input, const TapTable& table, const void* x, void* y,
              cudaStream_t stream);

}  // namespace mini_infer::cuda
