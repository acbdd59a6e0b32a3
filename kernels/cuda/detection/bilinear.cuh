// What the sampling kernels share.
#pragma once

#include "kernels/cuda/detection/sampling.h"
#include "kernels/cuda/device/launch.cuh"
#include "kernels/cuda/device/numeric.cuh"

namespace mini_infer::cuda {

__device__ inline int64_t entry(IndexList list, int64_t index) {
  return list.type == Type::kInt64 ? static_cast<const int64_t*>(list.data)[index]
                                   : static_cast<const int32_t*>(list.data)[index];
}

// A coordinate is data. This one can safely become an integer, and a NaN is far outside.
__device__ inline float tame(float coordinate) {
  constexpr float kFar = 1e9F;
  return coordinate > -kFar ? fminf(coordinate, kFar) : -kFar;
}

// The two pixels about a point, along one axis. One that is outside has the weight 0.
struct Neighbours {
  int indices[2];
  float weights[2];
};

__device__ inline Neighbours neighbours_of(float coordinate, int size) {
  const float below = floorf(tame(coordinate));
  const float fraction = tame(coordinate) - below;
  const int index = static_cast<int>(below);
  return {{index, index + 1},
          {0 <= index && index < size ? 1 - fraction : 0,
           -1 <= index && index < size - 1 ? fraction : 0}};
}

// N neighbouring channels of an image.
template <typename T, int N>
struct Channels {
  const T* first;
  int width;
  int pixel_stride;

  __device__ const T* at(int row, int column) const {
    return first + int64_t{row * width + column} * pixel_stride;
  }

  // A pixel of weight 0 is not read, so it may be outside, and a NaN in it goes no further.
  __device__ void add_point(Vector<float, N>& sum, const Neighbours& down, const Neighbours& across,
                            float factor = 1) const {
    Vector<T, N> pixels[4];
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      const bool counts = down.weights[corner / 2] != 0 && across.weights[corner % 2] != 0;
      pixels[corner] = counts
                           ? load_raw<N>(at(down.indices[corner / 2], across.indices[corner % 2]))
                           : Vector<T, N>{};
    }
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      const float weight = factor * down.weights[corner / 2] * across.weights[corner % 2];
#pragma unroll
      for (int lane = 0; lane < N; ++lane) {
        sum[lane] += weight * static_cast<float>(pixels[corner][lane]);
      }
    }
  }
};

// Calls `function` with a value of the type, and the number of channels that go with each access:
// a whole vector's if they divide into such, and else one.
template <typename Function>
void dispatch_channels(Type type, int64_t channels, bool are_aligned, Function function) {
  dispatch_float(type, [&]<typename T>(T) {
    if (are_aligned && channels % kLanes<T> == 0) {
      function(T{}, std::integral_constant<int, kLanes<T>>{});
    } else {
      function(T{}, std::integral_constant<int, 1>{});
    }
  });
}

}  // namespace mini_infer::cuda
