// What lies between integer layers: conversions and pooling.
#pragma once

#include "kernels/cuda/pooling.h"

namespace mini_infer::cuda {

// real = (integer - zero point) * scale, with a scale and a zero point for each index of the axis.
struct ByteConversion {
  Type real_type;
  bool is_signed;
  AxisSplit shape;
  const float* scales;
  const void* zero_points;  // optional
  bool has_two_bytes = false;
};

// Rounds half to even and saturates, as ONNX does. NaN gives the lowest integer.
void quantize(const ByteConversion& conversion, const void* x, void* y, cudaStream_t stream);

void dequantize(const ByteConversion& conversion, const void* x, void* y, cudaStream_t stream);

// A maximum over channels-last bytes, whose channels are a multiple of 16.
void pool_bytes(const Pooling& pooling, const void* x, void* y, cudaStream_t stream);

}  // namespace mini_infer::cuda
