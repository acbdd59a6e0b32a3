#include "kernels/cuda/detection/bilinear.cuh"

namespace mini_infer::cuda {
namespace {

using Mode = GridSampling::Mode;
using Padding = GridSampling::Padding;

constexpr int kAxes = GridSample::kMostAxes;

// They share the work of finding the point's pixels.
constexpr int kChannelsOfThread = 8;

struct Image {
  int channels;
  int channel_runs;
  int pixels;
  int axes;
  int sizes[kAxes];  // The last axis first, as in the grid, and 1 where there is none.
};

// Keys' cubic convolution kernel, with a = -0.75.
__device__ float cubic_weight(float distance) {
  constexpr float kA = -0.75F;
  if (distance <= 1) {
    return ((kA + 2) * distance - (kA + 3)) * distance * distance + 1;
  }
  return distance < 2 ? ((distance - 5) * distance + 8) * distance * kA - 4 * kA : 0;
}

__device__ int padded_index(const GridSampling& sampling, int index, int size) {
  if (sampling.padding == Padding::kZeros || (0 <= index && index < size)) {
    return index;
  }
  if (sampling.padding == Padding::kBorder || size == 1) {
    return min(max(index, 0), size - 1);
  }
  // The mirrors lie on the outer pixels' centres or on their edges.
  const unsigned repeated = sampling.align_corners ? 0 : 1;
  const unsigned period = 2 * (size - 1 + repeated);
  const unsigned phase = (index < 0 ? -index - repeated : index) % period;
  return phase < size ? phase : period - repeated - phase;
}

// Each step is rounded as the grid's author would have, so that ties stay ties.
__device__ float position_of(const GridSampling& sampling, float coordinate, int size) {
  return tame(sampling.align_corners ? __fmul_rn((coordinate + 1) / 2, size - 1)
                                     : (__fmul_rn(coordinate + 1, size) - 1) / 2);
}

__device__ int tap_count(Mode mode) {
  return mode == Mode::kNearest ? 1 : mode == Mode::kLinear ? 2 : 4;
}

// One of the pixels along an axis that a point takes its value from.
struct Tap {
  int index;
  float weight;
};

__device__ Tap tap_of(const GridSampling& sampling, float position, int tap, int size) {
  Tap found{__float2int_rn(position), 1};
  if (sampling.mode != Mode::kNearest) {
    const int from_below = tap + 1 - tap_count(sampling.mode) / 2;
    const float distance = fabsf(from_below - (position - floorf(position)));
    found = {__float2int_rd(position) + from_below,
             sampling.mode == Mode::kCubic ? cubic_weight(distance) : 1 - distance};
  }
  found.index = padded_index(sampling, found.index, size);
  return 0 <= found.index && found.index < size ? found : Tap{};
}

// With kIsBilinear the loops over the taps have known bounds, so that all the loads overlap.
template <typename T, bool kIsBilinear>
__global__ void grid_sample_kernel(int count, GridSample work, Image image) {
  wait_for_previous_kernel();
  const int position = global_thread_index();
  if (position >= count) {
    return;
  }
  const int points = work.points;
  const int point = position % points;
  const int item = position / points / image.channel_runs;
  const int first_channel = position / points % image.channel_runs * kChannelsOfThread;
  const int channels = image.channels - first_channel;
  const int64_t plane = int64_t{item} * image.channels + first_channel;

  GridSampling sampling = work.sampling;
  sampling.mode = kIsBilinear ? Mode::kLinear : sampling.mode;
  const int axes = kIsBilinear ? 2 : image.axes;
  const int taps = tap_count(sampling.mode);

  float positions[kAxes] = {};
  int corners = 1;
#pragma unroll
  for (int axis = 0; axis < kAxes; ++axis) {
    if (axis < axes) {
      const float coordinate = work.grid[(int64_t{item} * points + point) * axes + axis];
      positions[axis] = position_of(sampling, coordinate, image.sizes[axis]);
      corners *= taps;
    }
  }

  const T* x = static_cast<const T*>(work.x) + plane * image.pixels;
  float sums[kChannelsOfThread] = {};
#pragma unroll(kIsBilinear ? 4 : 1)
  for (int corner = 0; corner < corners; ++corner) {
    Tap pixel{0, 1};
#pragma unroll
    for (int axis = kAxes - 1, rest = corner; axis >= 0; --axis) {
      if (axis < axes) {
        const Tap tap = tap_of(sampling, positions[axis], rest % taps, image.sizes[axis]);
        pixel = {pixel.index * image.sizes[axis] + tap.index, pixel.weight * tap.weight};
        rest /= taps;
      }
    }
#pragma unroll
    for (int channel = 0; channel < kChannelsOfThread; ++channel) {
      const bool counts = channel < channels && pixel.weight != 0;
      const T value = counts ? x[int64_t{channel} * image.pixels + pixel.index] : T{};
      sums[channel] += pixel.weight * static_cast<float>(value);
    }
  }

#pragma unroll
  for (int channel = 0; channel < kChannelsOfThread; ++channel) {
    if (channel < channels) {
      static_cast<T*>(work.y)[(plane + channel) * points + point] = sums[channel];
    }
  }
}

}  // namespace

void grid_sample(const GridSample& work, const Shape& shape, cudaStream_t stream) {
  const Shape sizes(shape.rbegin(), shape.rend() - 2);
  Image image{to_index(shape[1]), to_index(ceil_div(shape[1], kChannelsOfThread)),
              to_index(element_count(sizes)), to_index(sizes.size())};
  for (int axis = 0; axis < kAxes; ++axis) {
    image.sizes[axis] = axis < image.axes ? sizes[axis] : 1;
  }

  const int count = to_index(shape[0] * image.channel_runs * work.points);
  const bool is_bilinear = image.axes == 2 && work.sampling.mode == Mode::kLinear;
  dispatch_float(work.type, [&]<typename T>(T) {
    launch(is_bilinear ? grid_sample_kernel<T, true> : grid_sample_kernel<T, false>,
           thread_per_item(count), stream, count, work, image);
  });
}

}  // namespace mini_infer::cuda
