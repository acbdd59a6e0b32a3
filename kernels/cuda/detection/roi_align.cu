// A thread pools some neighbouring channels of one bin.
#include "kernels/cuda/detection/bilinear.cuh"

namespace mini_infer::cuda {
namespace {

using Pooling = RoiAlign::Pooling;

constexpr float kMostPoints = 1024;  // along one axis of a bin

struct Span {
  float low;
  float high;
};

__device__ int level_of(const RoiAlign& work, Span down, Span across) {
  const float side = sqrtf((across.high - across.low) * (down.high - down.low));
  const float level = floorf(log2f(side / work.finest_side + 1e-6F));
  return level > 0 ? static_cast<int>(fminf(level, work.level_count - 1)) : 0;
}

// mmdeploy counts both ends of a side as pixels.
__device__ Span stretched(Span span, float factor) {
  if (factor > 0 && factor != 1) {
    const float centre = (span.low + span.high) / 2;
    const float half = ((span.high - span.low + 1) * factor - 1) / 2;
    span = {centre - half, centre + half};
  }
  return {span.low, span.high < span.low ? span.low : span.high};
}

// The evenly spaced points of a bin, along one axis.
struct Points {
  float count;
  float first;
  float step;
  int size;

  __device__ Points(const RoiAlign& work, Span box, float scale, int bin, int bins, int map_size)
      : size(map_size) {
    const float extent = (box.high - box.low) * scale;
    const float bin_size = (work.half_pixel || !(extent < 1) ? extent : 1) / bins;
    count = work.sampling_ratio > 0 ? work.sampling_ratio : ceilf(bin_size);
    count = work.pooling == Pooling::kLargestPoint && count < 1 ? 1 : count;
    step = bin_size / count;
    first = box.low * scale - (work.half_pixel ? 0.5F : 0) + bin * bin_size + step / 2;
  }

  // A point within a pixel of the map moves onto it. One beyond has no weight.
  __device__ Neighbours operator[](int point) const {
    const float x = first + point * step;
    if (!(x >= -1 && x <= size && size > 0)) {
      return {};
    }
    return neighbours_of(fminf(fmaxf(x, 0), size - 1), size);
  }
};

template <typename T, int N>
__device__ Vector<float, N> average(const Channels<T, N>& map, const Points& down,
                                    const Points& across) {
  Vector<float, N> sum = {};
  for (int row = 0; row < down.count; ++row) {
    for (int column = 0; column < across.count; ++column) {
      map.add_point(sum, down[row], across[column], 1 / (down.count * across.count));
    }
  }
  return sum;
}

__device__ Neighbours only_one(Neighbours both, int which) {
  return {{both.indices[0], both.indices[1]},
          {which == 0 ? both.weights[0] : 0, which == 1 ? both.weights[1] : 0}};
}

// To take each weighted pixel by itself, a point counts four times, with one corner in each.
template <typename T, int N>
__device__ Vector<float, N> largest(const Channels<T, N>& map, const Points& down,
                                    const Points& across, bool of_pixels) {
  Vector<float, N> best = {};
  for (int row = 0; row < down.count; ++row) {
    for (int column = 0; column < across.count; ++column) {
#pragma unroll 1
      for (int corner = 0; corner < (of_pixels ? 4 : 1); ++corner) {
        Vector<float, N> value = {};
        map.add_point(value, of_pixels ? only_one(down[row], corner / 2) : down[row],
                      of_pixels ? only_one(across[column], corner % 2) : across[column]);
#pragma unroll
        for (int lane = 0; lane < N; ++lane) {
          best[lane] = row + column + corner == 0 ? value[lane] : maximum(best[lane], value[lane]);
        }
      }
    }
  }
  return best;
}

template <typename T, int N>
__global__ void roi_align_kernel(int count, const __grid_constant__ RoiAlign work) {
  wait_for_previous_kernel();
  const int position = global_thread_index();
  if (position >= count) {
    return;
  }
  const int vectors = work.channels / N;
  const int bin = position / vectors;
  const int64_t box = bin / work.bins_across / work.bins_down;

  const bool is_mmcv = work.images.data == nullptr;
  const float* corners = work.boxes + (is_mmcv ? 5 * box + 1 : 4 * box);
  const int64_t image = is_mmcv ? __float2int_rd(tame(corners[-1])) : entry(work.images, box);
  Span across{corners[0], corners[2]};
  Span down{corners[1], corners[3]};
  const RoiAlign::Level level =
      work.levels[work.level_count > 1 ? level_of(work, down, across) : 0];
  if (is_mmcv) {
    across = stretched(across, work.box_factor);
    down = stretched(down, work.box_factor);
  }

  const Points rows(work, down, level.scale, bin / work.bins_across % work.bins_down,
                    work.bins_down, level.height);
  const Points columns(work, across, level.scale, bin % work.bins_across, work.bins_across,
                       level.width);

  Vector<float, N> result = {};
  if (image < 0 || image >= work.batch) {
    *work.fault = {IndexFault::kImageOfBox, work.batch, image};
  } else if (!(rows.count <= kMostPoints && columns.count <= kMostPoints)) {
    *work.fault = {IndexFault::kSizeOfBox, 0, box};
  } else {
    const Channels<T, N> map{static_cast<const T*>(level.map) + position % vectors * N +
                                 image * level.height * level.width * work.channels,
                             level.width, work.channels};
    result = work.pooling == Pooling::kAverage
                 ? average(map, rows, columns)
                 : largest(map, rows, columns, work.pooling == Pooling::kLargestPixel);
  }
  store(static_cast<T*>(work.output) + int64_t{position} * N, result);
}

}  // namespace

void roi_align(const RoiAlign& work, cudaStream_t stream) {
  bool are_aligned = is_aligned(work.output);
  for (const RoiAlign::Level& level : work.levels) {
    to_index(int64_t{level.height} * level.width);
    are_aligned &= is_aligned(level.map);
  }

  const int64_t elements = work.box_count * work.bins_down * work.bins_across * work.channels;
  dispatch_channels(work.type, work.channels, are_aligned,
                    [&]<typename T, int N>(T, std::integral_constant<int, N>) {
                      const int count = to_index(elements / N);
                      launch(roi_align_kernel<T, N>, thread_per_item(count), stream, count, work);
                    });
}

}  // namespace mini_infer::cuda
