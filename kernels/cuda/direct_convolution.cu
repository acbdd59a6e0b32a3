#include "kernels/cuda/direct_convolution.h"

#include <algorithm>
#include <bit>

#include "kernels/cuda/device/activation.cuh"
#include "kernels/cuda/device/pixels.cuh"
#include "kernels/cuda/device/warp.cuh"

namespace mini_infer::cuda {
namespace {

template <typename T>
struct Problem {
  WindowLocator windows;
  Divisor output_channels;
  int outputs;
  Activation activation;
  const T* x;
  const T* weights;
  const T* bias;
  const T* residual;
  T* y;

  template <int N>
  __device__ Vector<float, N> addends(int offset, int channel) const {
    Vector<float, N> values = bias != nullptr ? load<N>(bias + channel) : Vector<float, N>{};
    if (residual != nullptr) {
      values += load<N>(residual + offset);
    }
    return values;
  }
};

// kSize, when not 0, is the filter's side: unrolled, all its loads are in flight at once.
template <typename T, int N, int kSize>
__global__ void depthwise_kernel(Problem<T> problem) {
  wait_for_previous_kernel();
  if (global_thread_index() >= problem.outputs / N) {
    return;
  }
  const WindowLocator& windows = problem.windows;
  const int channels = problem.output_channels.value();
  const int offset = global_thread_index() * N;
  int pixel = offset;
  const int channel = problem.output_channels.split(pixel);
  const WindowCorner corner = windows(pixel);
  const int filter_height = kSize != 0 ? kSize : windows.height.size;
  const int filter_width = kSize != 0 ? kSize : windows.width.size;

  Vector<float, N> sums = problem.template addends<N>(offset, channel);
#pragma unroll
  for (int i = 0; i < filter_height; ++i) {
#pragma unroll
    for (int j = 0; j < filter_width; ++j) {
      const int row = corner.top + i * windows.height.dilation;
      const int column = corner.left + j * windows.width.dilation;
      Vector<T, N> values = {};
      if (windows.contains(row, column)) {
        values = load_raw<N>(problem.x + windows.input_pixel(corner.image, row, column) * channels +
                             channel);
      }
      const auto weights = load<N>(problem.weights + (i * filter_width + j) * channels + channel);
#pragma unroll
      for (int lane = 0; lane < N; ++lane) {
        sums[lane] += static_cast<float>(values[lane]) * weights[lane];
      }
    }
  }
  activate(problem.activation, sums);
  store(problem.y + offset, sums);
}

struct Filter {
  int length;
  int input_channels;
  Divisor width;
  Divisor inputs_per_group;
  Divisor outputs_per_group;
  int workers_log2;  // of the lanes that share one output
};

template <typename T>
__global__ void grouped_kernel(Problem<T> problem, Filter filter) {
  wait_for_previous_kernel();
  const WindowLocator& windows = problem.windows;
  const int workers = 1 << filter.workers_log2;
  const int worker = threadIdx.x & (workers - 1);
  const int wanted = global_thread_index() >> filter.workers_log2;

  // Spare threads repeat the last output, since the shuffles need whole warps.
  const int offset = min(wanted, problem.outputs - 1);
  int pixel = offset;
  const int channel = problem.output_channels.split(pixel);
  const WindowCorner corner = windows(pixel);
  const T* x =
      problem.x + filter.outputs_per_group.divide(channel) * filter.inputs_per_group.value();
  const T* weights = problem.weights + channel * filter.length;

  float sum = 0;
#pragma unroll 4
  for (int k = worker; k < filter.length; k += workers) {
    int tap = k;
    const int input_channel = filter.inputs_per_group.split(tap);
    const int column = corner.left + filter.width.split(tap) * windows.width.dilation;
    const int row = corner.top + tap * windows.height.dilation;
    float value = 0;
    if (windows.contains(row, column)) {
      value =
          x[windows.input_pixel(corner.image, row, column) * filter.input_channels + input_channel];
    }
    sum += value * static_cast<float>(weights[k]);
  }
  for (int distance = workers / 2; distance > 0; distance /= 2) {
    sum += __shfl_xor_sync(kWholeWarp, sum, distance);
  }

  if (worker == 0 && wanted == offset) {
    Vector<float, 1> result = problem.template addends<1>(offset, channel);
    result[0] += sum;
    activate(problem.activation, result);
    store(problem.y + offset, result);
  }
}

template <typename T>
void run_depthwise(const Convolution& convolution, const Problem<T>& problem, cudaStream_t stream) {
  const bool wide = convolution.output_channels % kLanes<T> == 0;
  auto kernel = depthwise_kernel<T, 1, 0>;
  if (wide) {
    const bool three_by_three = convolution.height.size == 3 && convolution.width.size == 3;
    kernel = three_by_three ? depthwise_kernel<T, kLanes<T>, 3> : depthwise_kernel<T, kLanes<T>, 0>;
  }
  // Small blocks spread a small image over more multiprocessors.
  constexpr int kThreads = 128;
  const int vectors = problem.outputs / (wide ? kLanes<T> : 1);
  launch(kernel, {dim3(ceil_div(vectors, kThreads)), dim3(kThreads)}, stream, problem);
}

template <typename T>
void run_grouped(const Convolution& convolution, const Problem<T>& problem, cudaStream_t stream) {
  // Lanes share an output only while there are too few outputs to occupy the device.
  constexpr int64_t kThreadsToFillDevice = 1 << 17;
  const int64_t wanted =
      std::min(kThreadsToFillDevice / problem.outputs, convolution.filter_length() / 2);
  const unsigned workers = std::bit_floor<unsigned>(std::clamp<int64_t>(wanted, 1, kWarpSize));

  const Filter filter{to_index(convolution.filter_length()),
                      to_index(convolution.input_channels),
                      Divisor(convolution.width.size),
                      Divisor(convolution.input_channels / convolution.groups),
                      Divisor(convolution.output_channels / convolution.groups),
                      std::countr_zero(workers)};
  launch(grouped_kernel<T>, thread_per_item(int64_t{problem.outputs} * workers), stream, problem,
         filter);
}

}  // namespace

void direct_convolution(const Convolution& convolution, const ConvolutionBuffers& buffers,
                        cudaStream_t stream) {
  to_index(convolution.input_pixels() * convolution.input_channels);
  to_index(convolution.output_channels * convolution.filter_length());
  const int outputs = to_index(convolution.output_pixels() * convolution.output_channels);
  if (outputs == 0) {
    return;
  }
  dispatch_float(convolution.type, [&]<typename T>(T) {
    const Problem<T> problem{WindowLocator(convolution.height, convolution.width),
                             Divisor(convolution.output_channels),
                             outputs,
                             convolution.activation,
                             static_cast<const T*>(buffers.x),
                             static_cast<const T*>(buffers.weights),
                             static_cast<const T*>(buffers.bias),
                             static_cast<const T*>(buffers.residual),
                             static_cast<T*>(buffers.y)};
    if (convolution.is_depthwise()) {
      run_depthwise(convolution, problem, stream);
    } else {
      run_grouped(convolution, problem, stream);
    }
  });
}

}  // namespace mini_infer::cuda
