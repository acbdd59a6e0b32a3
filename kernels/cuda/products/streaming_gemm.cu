#include <algorithm>

#include "kernels/cuda/products/own_kernels.h"
#include "kernels/cuda/products/streaming_gemm.cuh"
#include "kernels/cuda/products/tensor_maps.h"

namespace mini_infer::cuda {
namespace {

using streaming::Problem;

constexpr int kElementBytes = 2;

struct Tiling {
  int group_rows;
  int columns;
  void (*kernel)(Problem);
  bool shares_tiles = false;

  int rows() const { return shares_tiles ? 2 * group_rows : group_rows; }
  int stage_bytes() const { return (rows() + columns) * kTileDepth * kElementBytes; }
  int fixed_bytes() const {
    return 2 * group_rows * columns * kElementBytes + sizeof(streaming::Barriers);
  }

  std::string name() const {
    return "streaming_" + std::to_string(rows()) + "x" + std::to_string(columns) +
           (shares_tiles ? "_shared" : "_in_turn");
  }
};

template <typename T, int kRows, int kColumns>
Tiling tiling() {
  return {kRows, kColumns, streaming::streaming_gemm_kernel<streaming::Config<T, kRows, kColumns>>};
}

int64_t tile_count(const Convolution& convolution, const Tiling& tiling) {
  return ceil_div(convolution.output_pixels(), tiling.rows()) *
         ceil_div(convolution.output_channels, tiling.columns);
}

int64_t step_count(const Convolution& convolution) {
  return ceil_div(convolution.input_channels, kTileDepth) * convolution.height.size *
         convolution.width.size;
}

// In bytes through the busiest multiprocessor. Taking turns hides the shorter of a tile's halves.
int64_t estimated_cost(const Convolution& convolution, const Tiling& tiling, int multiprocessors) {
  const int64_t turns = ceil_div(tile_count(convolution, tiling), multiprocessors);
  const int64_t loads = step_count(convolution) * tiling.stage_bytes();
  const int64_t finish = 4 * tiling.group_rows * tiling.columns * kElementBytes;
  return tiling.shares_tiles ? turns * (loads + finish)
                             : loads + finish + (turns - 1) * std::max(loads, (loads + finish) / 2);
}

bool is_pointwise(const WindowAxis& axis) {
  return axis.size == 1 && axis.stride == 1 && axis.input == axis.output;
}

void set_activation(Problem& problem, const Activation& activation) {
  problem.lowest = -INFINITY;
  problem.highest = INFINITY;
  if (activation.kind == Activation::kRelu) {
    problem.lowest = 0;
  } else if (activation.kind == Activation::kClip) {
    problem.lowest = activation.alpha;
    problem.highest = activation.beta;
  } else {
    problem.activation = activation;
  }
}

void run(const Convolution& convolution, const Tiling& tiling, const ConvolutionBuffers& buffers,
         cudaStream_t stream) {
  const int64_t pixels = to_index(convolution.output_pixels());
  const int64_t channels = convolution.input_channels;
  const int64_t filters = convolution.output_channels;
  const int64_t taps = convolution.height.size * convolution.width.size;
  const bool pointwise = is_pointwise(convolution.height) && is_pointwise(convolution.width);

  const int tiles = to_index(tile_count(convolution, tiling));
  const int blocks = std::min(tiles, device_attribute(cudaDevAttrMultiProcessorCount));
  const int64_t stages = std::min<int64_t>(
      {streaming::kMostStages, ceil_div(tiles, blocks) * step_count(convolution),
       static_cast<int64_t>(shared_memory_limit() - tiling.fixed_bytes()) / tiling.stage_bytes()});

  const auto map_output = [&](const void* data) {
    return map_rows(data, {pixels, filters}, streaming::kBoxRows);
  };
  Problem problem{.x = pointwise ? map_rows(buffers.x, {pixels, channels}, tiling.rows())
                                 : map_windows(buffers.x, convolution, tiling.rows()),
                  .weights = map_rows(buffers.weights, {filters, taps, channels}, tiling.columns),
                  .residual = map_output(convolution.has_residual ? buffers.residual : buffers.y),
                  .y = map_output(buffers.y),
                  .windows = WindowLocator(convolution.height, convolution.width),
                  .column_tiles = Divisor(ceil_div(filters, tiling.columns)),
                  .steps_per_tap = Divisor(ceil_div(channels, kTileDepth)),
                  .filter_width = Divisor(convolution.width.size),
                  .stages = Divisor(stages),
                  .tiles = tiles,
                  .steps = to_index(step_count(convolution)),
                  .columns = to_index(filters),
                  .is_pointwise = pointwise,
                  .shares_tiles = tiling.shares_tiles,
                  .has_residual = convolution.has_residual,
                  .weights_are_constant = convolution.weights_are_constant,
                  .bias = buffers.bias};
  set_activation(problem, convolution.activation);

  const size_t shared_bytes = tiling.fixed_bytes() + stages * tiling.stage_bytes();
  launch(tiling.kernel, {dim3(blocks), dim3(streaming::kThreads), shared_bytes}, stream, problem);
}

}  // namespace

OwnKernels streaming_gemm_kernels(const Convolution& convolution) {
  if (!is_16_bit_float(convolution.type) || convolution.groups != 1 ||
      convolution.input_channels % kChunkLength != 0 ||
      convolution.output_channels % kChunkLength != 0 || convolution.multiplications() == 0 ||
      convolution.input_pixels() == 0 || !can_map_windows(convolution)) {
    return {};
  }

  std::vector<Tiling> tilings;
  dispatch_16_bit_float(convolution.type, [&]<typename T>(T) {
    for (Tiling each :
         {tiling<T, 128, 128>(), tiling<T, 128, 64>(), tiling<T, 64, 128>(), tiling<T, 64, 64>()}) {
      if (is_built_for_hopper(each.kernel)) {
        tilings.push_back(each);
        each.shares_tiles = true;
        tilings.push_back(each);
      }
    }
  });
  const int multiprocessors = device_attribute(cudaDevAttrMultiProcessorCount);
  std::stable_sort(tilings.begin(), tilings.end(), [&](const Tiling& a, const Tiling& b) {
    return estimated_cost(convolution, a, multiprocessors) <
           estimated_cost(convolution, b, multiprocessors);
  });

  OwnKernels kernels;
  for (const Tiling& each : tilings) {
    kernels.push_back({each.name(), std::bind_front(run, convolution, each)});
  }
  return kernels;
}

}  // namespace mini_infer::cuda
