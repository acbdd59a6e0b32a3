// Deformable convolution and attention. Neighbouring threads read neighbouring channels.
#include <numeric>

#include "kernels/cuda/detection/bilinear.cuh"

namespace mini_infer::cuda {
namespace {

template <typename T, int N>
__global__ void gather_taps_kernel(int count, DeformedTaps work) {
  wait_for_previous_kernel();
  const int position = global_thread_index();
  if (position >= count) {
    return;
  }
  const int taps = work.height.size * work.width.size;
  const int vectors = work.channels / work.groups / N;
  const int tap = position / vectors % taps;
  const int group = position / vectors / taps % work.groups;
  const int pixel = position / vectors / taps / work.groups;
  const int channel = (group * vectors + position % vectors) * N;

  const int offset_group = channel / (work.channels / work.offset_groups);
  const int64_t slot = (int64_t{pixel} * work.offset_groups + offset_group) * taps + tap;
  const auto along = [&](const WindowAxis& axis, int output, int axis_tap, int offset) {
    const int undeformed = output * axis.stride - axis.pad_begin + axis_tap * axis.dilation;
    const float shift = static_cast<const T*>(work.offsets)[2 * slot + offset];
    return neighbours_of(undeformed + shift, axis.input);
  };

  const int row = pixel / work.width.output;
  const int64_t image_size = int64_t{work.height.input} * work.width.input * work.channels;
  const Channels<T, N> image{
      static_cast<const T*>(work.x) + row / work.height.output * image_size + channel,
      work.width.input, work.channels};

  Vector<float, N> sum = {};
  image.add_point(
      sum, along(work.height, row % work.height.output, tap / work.width.size, 0),
      along(work.width, pixel % work.width.output, tap % work.width.size, 1),
      work.mask != nullptr ? static_cast<float>(static_cast<const T*>(work.mask)[slot]) : 1);
  store(static_cast<T*>(work.y) + int64_t{position} * N, sum);
}

template <typename T, int N>
__global__ void attention_kernel(int count, DeformableAttention work) {
  // A float must hold each row's and column's number exactly.
  constexpr int64_t kLongestSide = 1 << 24;

  wait_for_previous_kernel();
  const int position = global_thread_index();
  if (position >= count) {
    return;
  }
  const int row = position / (work.head_size / N);
  const int item = row / work.heads / work.queries;
  const int pixel_size = work.heads * work.head_size;
  const T* values = static_cast<const T*>(work.values) + int64_t{item} * work.pixels * pixel_size +
                    position % (pixel_size / N) * N;

  Vector<float, N> sum = {};
  for (int level = 0; level < work.levels; ++level) {
    const int64_t height = entry(work.level_shapes, 2 * level);
    const int64_t width = entry(work.level_shapes, 2 * level + 1);
    const int64_t start = entry(work.level_starts, level);
    if (min(min(height, width), start) < 0 || max(height, width) > kLongestSide ||
        height * width > work.pixels - start) {
      *work.fault = {IndexFault::kLevelOfValues, work.pixels, level};
      break;
    }

    const Channels<T, N> map{values + start * pixel_size, static_cast<int>(width), pixel_size};
    const int64_t first = (int64_t{row} * work.levels + level) * work.points;
#pragma unroll 2
    for (int point = 0; point < work.points; ++point) {
      const float x = work.locations[2 * (first + point)] * map.width - 0.5F;
      const float y = work.locations[2 * (first + point) + 1] * static_cast<int>(height) - 0.5F;
      const float weight = static_cast<const T*>(work.weights)[first + point];

      // A location that is not finite has no pixels, but makes the sum NaN.
      map.add_point(sum, neighbours_of(y, height), neighbours_of(x, width), weight + 0 * x + 0 * y);
    }
  }
  store(static_cast<T*>(work.output) + int64_t{position} * N, sum);
}

}  // namespace

void gather_taps(const DeformedTaps& work, cudaStream_t stream) {
  to_index(int64_t{work.height.input} * work.width.input);
  const int64_t elements = work.batch * work.height.output * work.width.output * work.height.size *
                           work.width.size * work.channels;
  const int alike = std::gcd(work.channels / work.groups, work.channels / work.offset_groups);

  dispatch_channels(work.type, alike, is_aligned(work.x) && is_aligned(work.y),
                    [&]<typename T, int N>(T, std::integral_constant<int, N>) {
                      const int count = to_index(elements / N);
                      launch(gather_taps_kernel<T, N>, thread_per_item(count), stream, count, work);
                    });
}

void attend(const DeformableAttention& work, cudaStream_t stream) {
  const int64_t elements =
      work.batch * work.queries * to_index(int64_t{work.heads} * work.head_size);
  dispatch_channels(work.type, work.head_size, is_aligned(work.values) && is_aligned(work.output),
                    [&]<typename T, int N>(T, std::integral_constant<int, N>) {
                      const int count = to_index(elements / N);
                      launch(attention_kernel<T, N>, thread_per_item(count), stream, count, work);
                    });
}

}  // namespace mini_infer::cuda
