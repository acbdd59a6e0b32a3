#include "kernels/cpu/conv/convolution.h"

#include <algorithm>

#include "kernels/cpu/conv/algorithms.h"
#include "kernels/cpu/strip.h"

namespace mini_infer::cpu {
namespace {

// With fewer channels, Winograd's transforms cost more than its products save.
constexpr int64_t kMinWinogradChannels = 16;

// Rough costs on one core, in cycles.
constexpr double kCyclesPerTransformedVector = 5;
constexpr double kCyclesPerVectorProduct = 0.5;
constexpr double kEstimateMargin = 1.15;

bool is_dense_3(const WindowAxis& axis) {
  return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
}

bool is_identity(const WindowAxis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
}

// Only the kernel's runs are faster than the direct algorithm.
bool has_small_groups(const ConvShape& shape) {
  const int64_t lanes = tile_widths().vector;
  const int64_t size = shape.input_channels / shape.groups;
  return shape.input_channels == shape.output_channels && shape.input_channels >= lanes &&
         size > 1 && size < lanes && lanes % size == 0 && suits_depthwise_runs(shape.window);
}

// The more cores ask, the less each of them gets.
double cycles_per_weight_from_memory(int32_t threads) {
  return threads <= 4 ? 0.8 : 2;
}

// A tile size of 1 stands for the direct algorithm.
double estimated_cycles(const ConvShape& shape, int64_t tile_size, int32_t threads) {
  const double lanes = tile_widths().vector;
  const double points = (tile_size + 2) * (tile_size + 2);
  const double weights = points * shape.input_channels * shape.output_channels;
  const double tiles = shape.batch * shape.window.depth.output *
                       divide_up(shape.window.height.output, tile_size) *
                       divide_up(shape.window.width.output, tile_size);
  const double transformed =
      tile_size == 1 ? 0 : tiles * points * (shape.input_channels + shape.output_channels);

  // The weights are fetched while the products run.
  return std::max(tiles * weights / lanes * kCyclesPerVectorProduct,
                  weights * cycles_per_weight_from_memory(threads)) +
         transformed / lanes * kCyclesPerTransformedVector;
}

}  // namespace

bool supports(ConvAlgorithm algorithm, const ConvShape& shape) {
  const auto& [depth, height, width] = shape.window;
  switch (algorithm) {
    case ConvAlgorithm::kDirect:
      return true;
    case ConvAlgorithm::kDepthwise:
      return !shape.planar_input && shape.groups == shape.input_channels &&
             shape.groups == shape.output_channels;
    case ConvAlgorithm::kSmallGroups:
      return !shape.planar_input && has_small_groups(shape);
    case ConvAlgorithm::kWinograd2:
    case ConvAlgorithm::kWinograd4:
      return !shape.planar_input && shape.groups == 1 && is_dense_3(height) && is_dense_3(width) &&
             is_identity(depth) &&
             std::min(shape.input_channels, shape.output_channels) >= kMinWinogradChannels;
  }
  return false;
}

std::vector<ConvAlgorithm> promising_algorithms(const ConvShape& shape, int32_t threads) {
  for (const ConvAlgorithm algorithm : {ConvAlgorithm::kDepthwise, ConvAlgorithm::kSmallGroups}) {
    if (supports(algorithm, shape)) {
      return {algorithm};
    }
  }
  if (!supports(ConvAlgorithm::kWinograd2, shape)) {
    return {ConvAlgorithm::kDirect};
  }

  std::pair<double, ConvAlgorithm> estimates[] = {
      {estimated_cycles(shape, 1, threads), ConvAlgorithm::kDirect},
      {estimated_cycles(shape, 2, threads), ConvAlgorithm::kWinograd2},
      {estimated_cycles(shape, 4, threads), ConvAlgorithm::kWinograd4}};
  std::sort(std::begin(estimates), std::end(estimates));

  std::vector<ConvAlgorithm> algorithms;
  for (const auto& [cycles, algorithm] : estimates) {
    if (cycles <= estimates[0].first * kEstimateMargin) {
      algorithms.push_back(algorithm);
    }
  }
  return algorithms;
}

std::unique_ptr<Convolution> make_convolution(ConvAlgorithm algorithm, const ConvShape& shape,
                                              int32_t threads) {
  switch (algorithm) {
    case ConvAlgorithm::kDepthwise:
    case ConvAlgorithm::kSmallGroups:
      return make_depthwise_convolution(shape);
    case ConvAlgorithm::kWinograd2:
      return make_winograd_convolution(shape, 2, threads);
    case ConvAlgorithm::kWinograd4:
      return make_winograd_convolution(shape, 4, threads);
    case ConvAlgorithm::kDirect:
      break;
  }
  return make_direct_convolution(shape, threads);
}

}  // namespace mini_infer::cpu
