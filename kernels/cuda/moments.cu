// A first kernel finds each channel's moments in each stretch of pixels, and a second joins those
// of a group. So even one image keeps the whole device busy.
#include "kernels/cuda/moments.h"

#include <algorithm>
#include <bit>

#include "kernels/cuda/device/numeric.cuh"
#include "kernels/cuda/device/warp.cuh"

namespace mini_infer::cuda {
namespace {

constexpr int kMostBandVectors = 8;

// A block takes one band of channels in one stretch of pixels.
struct Stretches {
  int pixels;
  int channels;
  int lanes;
  int band_vectors;
  int bands;
  int length;
  int count;

  explicit Stretches(const GroupMoments& shape)
      : pixels(to_index(shape.pixels)), channels(to_index(shape.channels)) {
    constexpr int kBlocksToFillDevice = 1024;
    constexpr int kFewestPixelsPerThread = 4;
    constexpr int kMostPixelsPerThread = 32;

    const int wide = kVectorBytes / size_of(shape.type);
    lanes = channels % wide == 0 ? wide : 1;
    band_vectors = std::min<int>(std::bit_ceil<unsigned>(channels / lanes), kMostBandVectors);
    bands = ceil_div(channels / lanes, band_vectors);

    const int rows = kBlockThreads / band_vectors;
    const int64_t wanted = shape.images * bands * pixels / kBlocksToFillDevice / rows;
    length = rows * std::clamp<int64_t>(wanted, kFewestPixelsPerThread, kMostPixelsPerThread);
    count = ceil_div(pixels, length);
  }

  __device__ int pixels_in(int stretch) const { return min(length, pixels - stretch * length); }
};

struct Moments {
  float mean;
  float squares;  // of the distances from the mean
};

// It sums distances from the stretch's first pixel, so that a large mean costs no precision.
template <typename T, int N>
__global__ void __launch_bounds__(kBlockThreads)
    stretch_kernel(Stretches stretches, const T* x, Moments* moments) {
  __shared__ float2 partials[kBlockThreads / kWarpSize][kMostBandVectors * N];
  const int band = blockIdx.x % stretches.bands;
  const int stretch = blockIdx.x / stretches.bands % stretches.count;
  const int image = blockIdx.x / stretches.bands / stretches.count;
  const int vector = threadIdx.x % stretches.band_vectors;
  const int first_channel = band * stretches.band_vectors * N;
  const int pixels = stretches.pixels_in(stretch);
  x += (image * stretches.pixels + stretch * stretches.length) * stretches.channels;
  wait_for_previous_kernel();

  const T* column = x + min(first_channel + vector * N, stretches.channels - N);
  const Vector<float, N> origin = load<N>(column);
  float2 sums[N] = {};
#pragma unroll 8
  for (int pixel = threadIdx.x / stretches.band_vectors; pixel < pixels;
       pixel += kBlockThreads / stretches.band_vectors) {
    const Vector<float, N> values = load<N>(column + pixel * stretches.channels);
#pragma unroll
    for (int lane = 0; lane < N; ++lane) {
      const float distance = values[lane] - origin[lane];
      sums[lane] = {sums[lane].x + distance, fmaf(distance, distance, sums[lane].y)};
    }
  }

#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    for (int apart = stretches.band_vectors; apart < kWarpSize; apart *= 2) {
      sums[lane].x += __shfl_xor_sync(kWholeWarp, sums[lane].x, apart);
      sums[lane].y += __shfl_xor_sync(kWholeWarp, sums[lane].y, apart);
    }
    if (threadIdx.x % kWarpSize == vector) {
      partials[threadIdx.x / kWarpSize][vector * N + lane] = sums[lane];
    }
  }
  __syncthreads();

  const int channel = first_channel + threadIdx.x;
  if (threadIdx.x < stretches.band_vectors * N && channel < stretches.channels) {
    float2 total = {};
    for (const auto& of_warp : partials) {
      total = {total.x + of_warp[threadIdx.x].x, total.y + of_warp[threadIdx.x].y};
    }
    const float shift = total.x / pixels;
    moments[(image * stretches.channels + channel) * stretches.count + stretch] = {
        static_cast<float>(x[channel]) + shift, maximum(total.y - total.x * shift, 0.0F)};
  }
}

// A block for each group of each image.
__global__ void group_kernel(Stretches stretches, int group_channels, float epsilon,
                             const Moments* moments, const float* scale, float* mean, float* gain) {
  __shared__ float scratch[2][kWarpSize];
  const int first = blockIdx.x * group_channels;
  moments += first * stretches.count;
  wait_for_previous_kernel();

  const auto average = [&](auto term, float (&space)[kWarpSize]) {
    float total = 0;
#pragma unroll 4
    for (int i = threadIdx.x; i < group_channels * stretches.count; i += blockDim.x) {
      total += term(moments[i], stretches.pixels_in(i % stretches.count));
    }
    return block_reduce<Sum>(total, space) /
           (static_cast<float>(group_channels) * stretches.pixels);
  };
  const float centre =
      average([](Moments each, int pixels) { return each.mean * pixels; }, scratch[0]);
  const float variance = average(
      [=](Moments each, int pixels) {
        return each.squares + (each.mean - centre) * (each.mean - centre) * pixels;
      },
      scratch[1]);

  for (int i = first + threadIdx.x; i < first + group_channels; i += blockDim.x) {
    mean[i] = centre;
    gain[i] = scale[i % stretches.channels] * rsqrtf(variance + epsilon);
  }
}

}  // namespace

size_t GroupMoments::workspace_bytes() const {
  return sizeof(Moments) * images * channels * Stretches(*this).count;
}

void find_moments(const GroupMoments& shape, const void* x, const float* scale, float* mean,
                  float* gain, void* workspace, cudaStream_t stream) {
  to_index(shape.images * shape.pixels * shape.channels);
  const Stretches stretches(shape);
  auto* moments = static_cast<Moments*>(workspace);

  dispatch_float(shape.type, [&]<typename T>(T) {
    launch(stretches.lanes > 1 ? stretch_kernel<T, kLanes<T>> : stretch_kernel<T, 1>,
           {dim3(shape.images * stretches.count * stretches.bands), dim3(kBlockThreads)}, stream,
           stretches, static_cast<const T*>(x), moments);
  });

  const int group_channels = shape.channels / shape.groups;
  const int warps = std::clamp<int64_t>(ceil_div(group_channels * stretches.count, kWarpSize), 1,
                                        kBlockThreads / kWarpSize);
  launch(group_kernel, {dim3(to_index(shape.images * shape.groups)), dim3(warps * kWarpSize)},
         stream, stretches, group_channels, shape.epsilon, moments, scale, mean, gain);
}

}  // namespace mini_infer::cuda
