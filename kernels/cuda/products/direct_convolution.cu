#include <algorithm>
#include <bit>

#include "kernels/cuda/device/warp.cuh"
#include "kernels/cuda/products/direct_problem.cuh"
#include "kernels/cuda/products/own_kernels.h"

namespace mini_infer::cuda {
namespace {

struct Filter {
  int length;
  int input_channels;
  Divisor width;
  Divisor height;
  Divisor inputs_per_group;
  Divisor outputs_per_group;
  int workers_log2;  // of the lanes that share one output
};

// One worker's share of the products that make an output.
template <typename T>
__device__ float partial_sum(const DirectProblem<T>& problem, const Filter& filter, int offset,
                             int worker, int workers) {
  const WindowLocator& windows = problem.windows;
  int pixel = offset;
  const int channel = problem.output_channels.split(pixel);
  WindowCorner corner = windows(pixel);
  const int front = problem.stack.enter(corner.image);
  const T* x =
      problem.x + filter.outputs_per_group.divide(channel) * filter.inputs_per_group.value();
  const T* weights = problem.weights + channel * filter.length;

  float sum = 0;
#pragma unroll 4
  for (int k = worker; k < filter.length; k += workers) {
    int tap = k;
    const int input_channel = filter.inputs_per_group.split(tap);
    const int column = corner.left + filter.width.split(tap) * windows.width.dilation;
    const int row = corner.top + filter.height.split(tap) * windows.height.dilation;
    const int place = front + tap * problem.stack.depth.dilation;
    float value = 0;
    if (problem.stack.contains(place) && windows.contains(row, column)) {
      value = x[windows.input_pixel(corner.image + place, row, column) * filter.input_channels +
                input_channel];
    }
    sum += value * static_cast<float>(weights[k]);
  }
  return sum;
}

template <typename T>
__device__ void finish(const DirectProblem<T>& problem, int offset, float sum) {
  int pixel = offset;
  const int channel = problem.output_channels.split(pixel);
  Vector<float, 1> result = problem.template addends<1>(offset, channel);
  result[0] += sum;
  activate<T>(problem.activation, result);
  store(problem.y + offset, result);
}

template <typename T>
__global__ void grouped_kernel(DirectProblem<T> problem, Filter filter) {
  wait_for_previous_kernel();
  const int workers = 1 << filter.workers_log2;
  const int worker = threadIdx.x & (workers - 1);
  const int wanted = global_thread_index() >> filter.workers_log2;

  // Spare threads repeat the last output, since the shuffles need whole warps.
  const int offset = min(wanted, problem.outputs - 1);
  float sum = partial_sum(problem, filter, offset, worker, workers);
  for (int distance = workers / 2; distance > 0; distance /= 2) {
    sum += __shfl_xor_sync(kWholeWarp, sum, distance);
  }

  if (worker == 0 && wanted == offset) {
    finish(problem, offset, sum);
  }
}

// A thread looks at a vector of outputs, and nearly always finds nothing to do.
template <typename T>
__global__ void nan_repair_kernel(DirectProblem<T> problem, Filter filter) {
  wait_for_previous_kernel();
  const int64_t first = int64_t{global_thread_index()} * kLanes<T>;
  if (first + kLanes<T> <= problem.outputs) {
    const auto values = load<kLanes<T>>(problem.y + first);
    bool has_nan = false;
#pragma unroll
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      has_nan |= isnan(values[lane]);
    }
    if (!has_nan) {
      return;
    }
  }

  for (int64_t offset = first; offset < first + kLanes<T> && offset < problem.outputs; ++offset) {
    if (isnan(static_cast<float>(problem.y[offset]))) {
      finish(problem, offset, partial_sum(problem, filter, offset, 0, 1));
    }
  }
}

Filter filter_of(const Convolution& convolution, unsigned workers) {
  return {to_index(convolution.filter_length()),
          to_index(convolution.input_channels),
          Divisor(convolution.width.size),
          Divisor(convolution.height.size),
          Divisor(convolution.input_channels / convolution.groups),
          Divisor(convolution.output_channels / convolution.groups),
          std::countr_zero(workers)};
}

template <typename T>
void run(const Convolution& convolution, const DirectProblem<T>& problem, cudaStream_t stream) {
  // Lanes share an output only while there are too few outputs to occupy the device.
  constexpr int64_t kThreadsToFillDevice = 1 << 17;
  const int64_t wanted = std::min(kThreadsToFillDevice / std::max(problem.outputs, 1),
                                  convolution.filter_length() / 2);
  const unsigned workers = std::bit_floor<unsigned>(std::clamp<int64_t>(wanted, 1, kWarpSize));

  launch(grouped_kernel<T>, thread_per_item(int64_t{problem.outputs} * workers), stream, problem,
         filter_of(convolution, workers));
}

}  // namespace

OwnKernel direct_kernel(const Convolution& convolution) {
  return {"direct", [=](const ConvolutionBuffers& buffers, cudaStream_t stream) {
            dispatch_float(convolution.type, [&]<typename T>(T) {
              run(convolution, DirectProblem<T>(convolution, buffers), stream);
            });
          }};
}

void recompute_nans(const Convolution& convolution, const ConvolutionBuffers& buffers,
                    cudaStream_t stream) {
  dispatch_float(convolution.type, [&]<typename T>(T) {
    const DirectProblem<T> problem(convolution, buffers);
    launch(nan_repair_kernel<T>, thread_per_item(ceil_div(problem.outputs, kLanes<T>)), stream,
           problem, filter_of(convolution, 1));
  });
}

}  // namespace mini_infer::cuda
