#include "kernels/cuda/pooling.h"

#include "kernels/cuda/device/numeric.cuh"
#include "kernels/cuda/device/pixels.cuh"

namespace mini_infer::cuda {
namespace {

// In ceil mode a window can reach beyond the padding, and that part never counts.
__device__ int taps_within_padding(const WindowAxis& axis, int start) {
  return min(axis.size, (axis.input + axis.pad_end - start + axis.dilation - 1) / axis.dilation);
}

// kSize, when not 0, is the side of a flat window: unrolled, all its loads are in flight at once.
template <typename T, int N, int kSize>
__global__ void pool_kernel(PoolKind kind, int vectors, Divisor channels, WindowLocator windows,
                            DepthLocator stack, const T* x, T* y) {
  wait_for_previous_kernel();
  if (global_thread_index() >= vectors) {
    return;
  }
  int pixel = global_thread_index() * N;
  const int channel = channels.split(pixel);
  WindowCorner corner = windows(pixel);
  const int front = kSize != 0 ? 0 : stack.enter(corner.image);

  Vector<float, N> result;
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    result[lane] = kind == PoolKind::kMax ? -INFINITY : 0;
  }
  int taps = 0;
  for (int k = 0; k < (kSize != 0 ? 1 : stack.depth.size); ++k) {
    const int place = front + k * stack.depth.dilation;
#pragma unroll
    for (int i = 0; i < (kSize != 0 ? kSize : windows.height.size); ++i) {
#pragma unroll
      for (int j = 0; j < (kSize != 0 ? kSize : windows.width.size); ++j) {
        const int row = corner.top + i * windows.height.dilation;
        const int column = corner.left + j * windows.width.dilation;
        const bool inside = stack.contains(place) && windows.contains(row, column);
        const int source = inside ? windows.input_pixel(corner.image + place, row, column) : 0;
        const Vector<float, N> values = load<N>(x + source * channels.value() + channel);
        taps += inside;
#pragma unroll
        for (int lane = 0; lane < N; ++lane) {
          const float merged = kind == PoolKind::kMax ? maximum(result[lane], values[lane])
                                                      : result[lane] + values[lane];
          result[lane] = inside ? merged : result[lane];
        }
      }
    }
  }

  if (kind == PoolKind::kAverageWithPadding) {
    taps = taps_within_padding(stack.depth, front) *
           taps_within_padding(windows.height, corner.top) *
           taps_within_padding(windows.width, corner.left);
  }
  if (kind != PoolKind::kMax) {
    const float share = 1.0F / taps;
#pragma unroll
    for (int lane = 0; lane < N; ++lane) {
      result[lane] *= share;
    }
  }
  store(y + global_thread_index() * N, result);
}

}  // namespace

void pool(const Pooling& pooling, const void* x, void* y, cudaStream_t stream) {
  const WindowAxis& height = pooling.height;
  const WindowAxis& width = pooling.width;
  const int64_t planes = pooling.batch * pooling.channels;
  const int count = to_index(planes * pooling.depth.output * height.output * width.output);
  if (to_index(planes * pooling.depth.input * height.input * width.input) == 0 && count != 0) {
    throw Error("cannot pool an empty image");
  }
  // A channels-first tensor is a channels-last one of many images with one channel each.
  const int64_t channels = pooling.channels_last ? pooling.channels : 1;

  dispatch_float(pooling.type, [&]<typename T>(T) {
    const bool wide = channels % kLanes<T> == 0 && is_aligned(x) && is_aligned(y);
    auto kernel = pool_kernel<T, 1, 0>;
    if (wide) {
      const bool three_by_three =
          height.size == 3 && width.size == 3 && pooling.depth.is_pointwise();
      kernel = three_by_three ? pool_kernel<T, kLanes<T>, 3> : pool_kernel<T, kLanes<T>, 0>;
    }
    const int vectors = count / (wide ? kLanes<T> : 1);
    launch(kernel, thread_per_item(vectors), stream, pooling.kind, vectors, Divisor(channels),
           WindowLocator(height, width), DepthLocator(pooling.depth), static_cast<const T*>(x),
           static_cast<T*>(y));
  });
}

}  // namespace mini_infer::cuda
