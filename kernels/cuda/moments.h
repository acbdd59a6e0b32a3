#pragma once

#include "kernels/cuda/types.h"

namespace mini_infer::cuda {

// The statistics of each group of channels, in each of some channels-last images of floats.
struct GroupMoments {
  Type type;
  int64_t images;
  int64_t pixels;
  int64_t channels;
  int64_t groups;
  float epsilon;

  size_t workspace_bytes() const;
};

// The scale, and for each image the mean and the gain, have a value for every channel. The gain is
// the scale divided by the standard deviation.
void find_moments(const GroupMoments& shape, const void* x, const float* scale, float* mean,
                  float* gain, void* workspace, cudaStream_t stream);

}  // namespace mini_infer::cuda
