// The host's side of a streaming product: which tilings there are, and how each is launched.
#pragma once

#include <algorithm>

#include "kernels/cuda/products/streaming_ring.cuh"
#include "kernels/cuda/products/tensor_maps.h"

namespace mini_infer::cuda::streaming {

// In every function here, the convolution's input channels count 16-bit words.
template <typename Problem>
struct Tiling {
  static constexpr int kWordBytes = 2;

  int group_rows;
  int columns;
  int depth;
  int resident_blocks;
  int results_bytes;
  void (*kernel)(Problem);
  bool shares_tiles = false;

  template <typename C>
  static Tiling of(void (*kernel)(Problem)) {
    return {C::kRows,
            C::kColumns,
            C::kDepth,
            C::kResidentBlocks,
            kSummingWarps * C::kWarpResults * kWordBytes,
            kernel};
  }

  std::string name() const {
    return "streaming_" + std::to_string(rows()) + "x" + std::to_string(columns) + "x" +
           std::to_string(depth) + (shares_tiles ? "_shared" : "_in_turn");
  }

  // In bytes through the busiest multiprocessor. Taking turns hides the shorter of a tile's halves.
  int64_t estimated_cost(const Convolution& convolution) const {
    const int64_t loads = steps(convolution) * stage_bytes();
    const int64_t finish = 4 * group_rows * columns * kWordBytes;
    const int64_t count = turns(convolution) * resident_blocks;
    return shares_tiles ? count * (loads + finish)
                        : loads + finish + (count - 1) * std::max(loads, (loads + finish) / 2);
  }

  Ring ring(const Convolution& convolution, const void* x, const void* weights) const {
    const int64_t pixels = to_index(convolution.output_pixels());
    const int64_t channels = convolution.input_channels;
    const int64_t filters = convolution.output_channels;
    const int64_t taps = convolution.height.size * convolution.width.size;
    const bool pointwise = is_pointwise(convolution.height) && is_pointwise(convolution.width);
    const int64_t stages =
        std::min<int64_t>({kMostStages, turns(convolution) * steps(convolution),
                           (shared_bytes_limit() - fixed_bytes()) / stage_bytes()});

    // Columns past the last filter are never stored, so their part of a stage may hold anything.
    const int weight_rows = std::min<int64_t>(columns, filters);

    return {.x = pointwise ? map_rows(x, {pixels, channels}, {rows(), depth})
                           : map_windows(x, convolution, {rows(), depth}),
            .weights = map_rows(weights, {filters, taps, channels}, {weight_rows, depth}),
            .windows = WindowLocator(convolution.height, convolution.width),
            .column_tiles = Divisor(ceil_div(filters, columns)),
            .steps_per_tap = Divisor(ceil_div(channels, depth)),
            .filter_width = Divisor(convolution.width.size),
            .stages = Divisor(stages),
            .tiles = to_index(tiles(convolution)),
            .steps = to_index(steps(convolution)),
            .bytes_per_step = (rows() + weight_rows) * depth * kWordBytes,
            .is_pointwise = pointwise,
            .shares_tiles = shares_tiles,
            .weights_are_constant = convolution.weights_are_constant};
  }

  void run(const Problem& problem, cudaStream_t stream) const {
    const size_t shared_bytes = fixed_bytes() + problem.ring.stages.value() * stage_bytes();
    const int blocks = std::min(problem.ring.tiles, resident());
    launch(kernel, {dim3(blocks), dim3(kThreads), shared_bytes}, stream, problem);
  }

 private:
  int resident() const {
    return resident_blocks * device_attribute(cudaDevAttrMultiProcessorCount);
  }

  // Each block has a kilobyte more than it asks for.
  int64_t shared_bytes_limit() const {
    return (shared_memory_limit() + 1024) / resident_blocks - 1024;
  }

  static bool is_pointwise(const WindowAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.input == axis.output;
  }

  int64_t steps(const Convolution& convolution) const {
    return ceil_div(convolution.input_channels, depth) * convolution.height.size *
           convolution.width.size;
  }

  int rows() const { return shares_tiles ? 2 * group_rows : group_rows; }
  int stage_bytes() const { return (rows() + columns) * depth * kWordBytes; }
  int fixed_bytes() const { return results_bytes + sizeof(Barriers); }

  int64_t tiles(const Convolution& convolution) const {
    return ceil_div(convolution.output_pixels(), rows()) *
           ceil_div(convolution.output_channels, columns);
  }

  int64_t turns(const Convolution& convolution) const {
    return ceil_div(tiles(convolution), resident());
  }
};

// Each kernel in both ways, the most promising first. None unless the copy engine can serve.
template <typename Problem>
std::vector<Tiling<Problem>> tilings_for(const Convolution& convolution,
                                         std::initializer_list<Tiling<Problem>> kernels) {
  std::vector<Tiling<Problem>> tilings;
  if (convolution.groups != 1 || convolution.input_channels % kChunkLength != 0 ||
      convolution.multiplications() == 0 || convolution.input_pixels() == 0 ||
      !can_map_windows(convolution) || traits_of(kernels.begin()->kernel).most_threads < kThreads) {
    return tilings;
  }

  for (Tiling<Problem> each : kernels) {
    if (each.depth == kTileDepth || each.depth >= convolution.input_channels) {
      tilings.push_back(each);
      each.shares_tiles = true;
      tilings.push_back(each);
    }
  }
  std::ranges::stable_sort(tilings, {}, [&](const Tiling<Problem>& tiling) {
    return tiling.estimated_cost(convolution);
  });
  return tilings;
}

}  // namespace mini_infer::cuda::streaming
