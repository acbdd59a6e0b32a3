#include <algorithm>

#include "kernels/cuda/products/direct_problem.cuh"
#include "kernels/cuda/products/own_kernels.h"

namespace mini_infer::cuda {
namespace {

// Small blocks spread a small image over more multiprocessors.
constexpr int kThreads = 128;

constexpr int kStripPixels = 8;
constexpr int kStripChannels = 4;

// A thread makes N channels of one pixel, which gives a small image the most threads.
// kSize, when not 0, is the side of a flat filter: unrolled, all its loads are in flight at once.
template <typename T, int N, int kSize>
__global__ void pixel_kernel(DirectProblem<T> problem) {
  wait_for_previous_kernel();
  if (global_thread_index() >= problem.outputs / N) {
    return;
  }
  const WindowLocator& windows = problem.windows;
  const int channels = problem.output_channels.value();
  const int offset = global_thread_index() * N;
  int pixel = offset;
  const int channel = problem.output_channels.split(pixel);
  WindowCorner corner = windows(pixel);
  const int front = kSize != 0 ? 0 : problem.stack.enter(corner.image);
  const int filter_depth = kSize != 0 ? 1 : problem.stack.depth.size;
  const int filter_height = kSize != 0 ? kSize : windows.height.size;
  const int filter_width = kSize != 0 ? kSize : windows.width.size;

  Vector<float, N> sums = problem.template addends<N>(offset, channel);
  for (int k = 0; k < filter_depth; ++k) {
    const int place = front + k * problem.stack.depth.dilation;
#pragma unroll
    for (int i = 0; i < filter_height; ++i) {
#pragma unroll
      for (int j = 0; j < filter_width; ++j) {
        const int row = corner.top + i * windows.height.dilation;
        const int column = corner.left + j * windows.width.dilation;
        Vector<T, N> values = {};
        if (problem.stack.contains(place) && windows.contains(row, column)) {
          values = load_raw<N>(problem.x +
                               windows.input_pixel(corner.image + place, row, column) * channels +
                               channel);
        }
        const int tap = (k * filter_height + i) * filter_width + j;
        const auto weights = load<N>(problem.weights + tap * channels + channel);
#pragma unroll
        for (int lane = 0; lane < N; ++lane) {
          sums[lane] += static_cast<float>(values[lane]) * weights[lane];
        }
      }
    }
  }
  activate<T>(problem.activation, sums);
  store(problem.y + offset, sums);
}

// A thread makes a strip of pixels whose windows share most of their loads: neighbours, or pixels
// as far apart as a dilated filter's taps.
template <typename T, int kWidth, int kStride>
__global__ void __launch_bounds__(kThreads)
    strip_kernel(DirectProblem<T> problem, int threads, Divisor strips_per_row, Divisor spacing) {
  using Values = Vector<float, kStripChannels>;
  constexpr int kSpan = (kStripPixels - 1) * kStride + kWidth;

  wait_for_previous_kernel();
  if (global_thread_index() >= threads) {
    return;
  }
  const WindowLocator& windows = problem.windows;
  const int channels = problem.output_channels.value();
  int position = global_thread_index() * kStripChannels;
  const int channel = problem.output_channels.split(position);
  int stretch = strips_per_row.split(position);
  const int phase = spacing.split(stretch);
  const int first_column = stretch * kStripPixels * spacing.value() + phase;
  const int step = spacing.value() * channels;
  if (first_column >= windows.width.output) {
    return;
  }
  const int first_pixel = position * windows.width.output + first_column;
  const WindowCorner corner = windows(first_pixel);

  Values sums[kStripPixels] = {};
#pragma unroll 1
  for (int i = 0; i < windows.height.size; ++i) {
    const int row = corner.top + i * windows.height.dilation;
    const T* x =
        problem.x + windows.input_pixel(corner.image, row, corner.left) * channels + channel;

    Vector<T, kStripChannels> stored[kSpan] = {};
#pragma unroll
    for (int j = 0; j < kSpan; ++j) {
      if (windows.contains(row, corner.left + j * spacing.value())) {
        stored[j] = load_raw<kStripChannels>(x + j * step);
      }
    }
#pragma unroll
    for (int j = 0; j < kWidth; ++j) {
      const Values weights =
          load<kStripChannels>(problem.weights + (i * kWidth + j) * channels + channel);
#pragma unroll
      for (int pixel = 0; pixel < kStripPixels; ++pixel) {
#pragma unroll
        for (int lane = 0; lane < kStripChannels; ++lane) {
          sums[pixel][lane] +=
              static_cast<float>(stored[pixel * kStride + j][lane]) * weights[lane];
        }
      }
    }
  }

  const int pixels = spacing.divide(windows.width.output - first_column - 1) + 1;
  const int offset = first_pixel * channels + channel;
#pragma unroll
  for (int pixel = 0; pixel < kStripPixels; ++pixel) {
    if (pixel < pixels) {
      sums[pixel] += problem.template addends<kStripChannels>(offset + pixel * step, channel);
    }
  }
  activate_all<T>(problem.activation, sums);
#pragma unroll
  for (int pixel = 0; pixel < kStripPixels; ++pixel) {
    if (pixel < pixels) {
      store(problem.y + offset + pixel * step, sums[pixel]);
    }
  }
}

template <typename T>
OwnKernel by_pixel(const Convolution& convolution) {
  const bool wide = convolution.output_channels % kLanes<T> == 0;
  auto kernel = pixel_kernel<T, 1, 0>;
  if (wide) {
    const bool three_by_three =
        convolution.height.size == 3 && convolution.width.size == 3 && !convolution.is_volume();
    kernel = three_by_three ? pixel_kernel<T, kLanes<T>, 3> : pixel_kernel<T, kLanes<T>, 0>;
  }
  return {"depthwise_pixels", [=](const ConvolutionBuffers& buffers, cudaStream_t stream) {
            const DirectProblem<T> problem(convolution, buffers);
            const int threads = problem.outputs / (wide ? kLanes<T> : 1);
            launch(kernel, {dim3(ceil_div(threads, kThreads)), dim3(kThreads)}, stream, problem);
          }};
}

// Null for a window that has no kernel.
template <typename T>
auto strip_kernel_for(const WindowAxis& width) -> decltype(&strip_kernel<T, 3, 1>) {
  if (width.stride > (width.dilation == 1 ? 2 : 1) || width.dilation > width.output) {
    return nullptr;
  }
  switch (width.size) {
    case 3:
      return width.stride == 1 ? strip_kernel<T, 3, 1> : strip_kernel<T, 3, 2>;
    case 5:
      return width.stride == 1 ? strip_kernel<T, 5, 1> : strip_kernel<T, 5, 2>;
    case 7:
      return width.stride == 1 ? strip_kernel<T, 7, 1> : nullptr;
    default:
      return nullptr;
  }
}

template <typename T>
std::optional<OwnKernel> by_strip(const Convolution& convolution) {
  const auto kernel = strip_kernel_for<T>(convolution.width);
  if (kernel == nullptr || convolution.is_volume() ||
      convolution.output_channels % kStripChannels != 0) {
    return std::nullopt;
  }
  const int64_t spacing = convolution.width.dilation;
  const int64_t strips_per_row =
      ceil_div(convolution.width.output, kStripPixels * spacing) * spacing;
  const int64_t threads = convolution.batch * convolution.height.output * strips_per_row *
                          convolution.output_channels / kStripChannels;
  return OwnKernel{"depthwise_strips", [=](const ConvolutionBuffers& buffers, cudaStream_t stream) {
                     launch(kernel, {dim3(ceil_div(threads, kThreads)), dim3(kThreads)}, stream,
                            DirectProblem<T>(convolution, buffers), to_index(threads),
                            Divisor(strips_per_row), Divisor(spacing));
                   }};
}

}  // namespace

OwnKernels depthwise_kernels(const Convolution& convolution) {
  if (!convolution.is_depthwise()) {
    return {};
  }
  constexpr int64_t kMultiplicationsForStrips = 8'000'000;
  OwnKernels kernels;
  dispatch_float(convolution.type, [&]<typename T>(T) {
    kernels.push_back(by_pixel<T>(convolution));
    // In fp32 memory is the limit, and strips would gain little for their compile time.
    if constexpr (sizeof(T) == 2) {
      if (const std::optional<OwnKernel> strips = by_strip<T>(convolution)) {
        kernels.push_back(*strips);
      }
    }
  });
  if (convolution.multiplications() >= kMultiplicationsForStrips) {
    std::reverse(kernels.begin(), kernels.end());
  }
  return kernels;
}

}  // namespace mini_infer::cuda
