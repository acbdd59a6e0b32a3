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
  Divisor inputs_per_group;
  Divisor outputs_per_group;
  int workers_log2;  // of the lanes that share one output
};

template <typename T>
__global__ void grouped_kernel(DirectProblem<T> problem, Filter filter) {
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
    activate<T>(problem.activation, result);
    store(problem.y + offset, result);
  }
}

template <typename T>
void run(const Convolution& convolution, const DirectProblem<T>& problem, cudaStream_t stream) {
  // Lanes share an output only while there are too few outputs to occupy the device.
  constexpr int64_t kThreadsToFillDevice = 1 << 17;
  const int64_t wanted = std::min(kThreadsToFillDevice / std::max(problem.outputs, 1),
                                  convolution.filter_length() / 2);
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

OwnKernel direct_kernel(const Convolution& convolution) {
  return {"direct", [=](const ConvolutionBuffers& buffers, cudaStream_t stream) {
            dispatch_float(convolution.type, [&]<typename T>(T) {
              run(convolution, DirectProblem<T>(convolution, buffers), stream);
            });
          }};
}

}  // namespace mini_infer::cuda
