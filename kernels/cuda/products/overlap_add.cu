#include "kernels/cuda/products/overlap_add.h"

#include "kernels/cuda/device/indexer.cuh"
#include "kernels/cuda/device/numeric.cuh"

namespace mini_infer::cuda {
namespace {

struct Axis {
  WindowAxis window;
  Divisor outputs;
  Divisor stride;

  explicit Axis(const WindowAxis& axis) : window(axis), outputs(axis.output), stride(axis.stride) {}

  // The input place that this tap adds to an output place, or -1.
  __device__ int source(int output, int tap) const {
    int place = output + window.pad_begin - tap * window.dilation;
    return place >= 0 && stride.split(place) == 0 && place < window.input ? place : -1;
  }
};

template <typename T, int N>
__global__ void overlap_add_kernel(int vectors, Divisor channels, Divisor group_channels,
                                   Axis depth, Axis height, Axis width, const T* products,
                                   const T* bias, T* y) {
  wait_for_previous_kernel();
  if (global_thread_index() >= vectors) {
    return;
  }
  int image = global_thread_index() * N;
  const int channel = channels.split(image);
  const int column = width.outputs.split(image);
  const int row = height.outputs.split(image);
  const int place = depth.outputs.split(image);
  const int taps = depth.window.size * height.window.size * width.window.size;
  int group = channel;
  products += group_channels.split(group);
  products += group * taps * group_channels.value();

  Vector<float, N> sums = bias != nullptr ? load<N>(bias + channel) : Vector<float, N>{};
  for (int k = 0; k < depth.window.size; ++k) {
    const int source_place = depth.source(place, k);
    const int64_t source_image = int64_t{image} * depth.window.input + source_place;
    for (int i = 0; source_place >= 0 && i < height.window.size; ++i) {
      const int source_row = height.source(row, i);
      for (int j = 0; source_row >= 0 && j < width.window.size; ++j) {
        if (const int source_column = width.source(column, j); source_column >= 0) {
          const int64_t pixel =
              (source_image * height.window.input + source_row) * width.window.input +
              source_column;
          const int tap = (k * height.window.size + i) * width.window.size + j;
          sums +=
              load<N>(products + pixel * taps * channels.value() + tap * group_channels.value());
        }
      }
    }
  }
  store(y + global_thread_index() * N, sums);
}

}  // namespace

void overlap_add(const OverlapAdd& shape, const void* products, const void* bias, void* y,
                 cudaStream_t stream) {
  const int count = to_index(shape.batch * shape.depth.output * shape.height.output *
                             shape.width.output * shape.channels);
  const int64_t group_channels = shape.channels / shape.groups;
  dispatch_float(shape.type, [&]<typename T>(T) {
    const bool wide = group_channels % kLanes<T> == 0 && is_aligned(bias) && is_aligned(y);
    const int vectors = count / (wide ? kLanes<T> : 1);
    launch(wide ? overlap_add_kernel<T, kLanes<T>> : overlap_add_kernel<T, 1>,
           thread_per_item(vectors), stream, vectors, Divisor(shape.channels),
           Divisor(group_channels), Axis(shape.depth), Axis(shape.height), Axis(shape.width),
           static_cast<const T*>(products), static_cast<const T*>(bias), static_cast<T*>(y));
  });
}

}  // namespace mini_infer::cuda
