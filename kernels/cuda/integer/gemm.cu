#include <algorithm>

#include "kernels/cuda/integer/gemm.cuh"

namespace mini_infer::cuda {
namespace {

struct IntegerTiling {
  int rows;
  int columns;
  size_t terms_bytes;
  void (*kernel)(integer::Problem);

  std::string name() const {
    return "integer_" + std::to_string(rows) + "x" + std::to_string(columns);
  }

  int64_t tiles(const IntegerLayer& layer) const {
    return ceil_div(layer.output_pixels(), rows) * ceil_div(layer.output_channels, columns);
  }
};

template <int kRows, int kColumns>
IntegerTiling integer_tiling(const IntegerLayer& layer) {
  using integer::Config;
  return {kRows, kColumns, sizeof(integer::ColumnTerms<kColumns>),
          layer.input_is_signed ? integer::integer_gemm_kernel<Config<int8_t, kRows, kColumns>>
                                : integer::integer_gemm_kernel<Config<uint8_t, kRows, kColumns>>};
}

// First comes the one that moves the fewest bytes through the busiest multiprocessor.
std::vector<IntegerTiling> integer_tilings(const IntegerLayer& layer) {
  const int multiprocessors = device_attribute(cudaDevAttrMultiProcessorCount);
  const auto cost = [&](const IntegerTiling& tiling) {
    return ceil_div(tiling.tiles(layer), multiprocessors) * (tiling.rows + tiling.columns);
  };
  std::vector tilings = {integer_tiling<128, 128>(layer), integer_tiling<128, 64>(layer),
                         integer_tiling<64, 64>(layer)};
  std::stable_sort(tilings.begin(), tilings.end(),
                   [&](const auto& a, const auto& b) { return cost(a) < cost(b); });
  return tilings;
}

// After the first pass, each row of a window is one pixel.
TiledOperands operands_of(const IntegerLayer& layer, const IntegerBuffers& buffers) {
  const bool has_rows = layer.needs_row_pass();
  const WindowAxis width =
      has_rows ? WindowAxis{.input = layer.width.output, .output = layer.width.output}
               : layer.width;
  const IntegerPacking packing(layer);
  return {.windows = WindowLocator(layer.height, width),
          .channels = Divisor((has_rows ? layer.row_bytes() : layer.input_channels) / 2),
          .filter_width = Divisor(width.size),
          .rows = to_index(layer.output_pixels()),
          .columns = to_index(packing.filters),
          .depth = to_index(layer.filter_bytes() / 2),
          .x = has_rows ? buffers.workspace : buffers.x,
          .weights = buffers.packed_weights + packing.filters_offset};
}

}  // namespace

std::vector<std::string> integer_tactics(const IntegerLayer& layer) {
  std::vector<std::string> names;
  for (const IntegerTiling& tiling : integer_tilings(layer)) {
    names.push_back(tiling.name());
  }
  return names;
}

void run_integer_layer(const IntegerLayer& layer, const std::string& tactic,
                       const IntegerBuffers& buffers, cudaStream_t stream) {
  const IntegerPacking packing(layer);
  to_index(layer.batch * layer.height.input * layer.width.input * layer.input_channels);
  to_index(layer.output_pixels() * layer.output_channels);
  to_index(packing.bytes);
  if (layer.needs_row_pass()) {
    write_window_rows(layer, buffers, stream);
  }

  const std::vector<IntegerTiling> tilings = integer_tilings(layer);
  const auto named = std::ranges::find(tilings, tactic, &IntegerTiling::name);
  const IntegerTiling& tiling = named != tilings.end() ? *named : tilings.front();

  const TiledOperands operands = operands_of(layer, buffers);
  const int stages =
      std::min<int>(ceil_div(operands.depth, kTileDepth), stages_for(tiling.rows, tiling.columns));
  const integer::Problem problem{
      .operands = operands,
      .column_tiles = Divisor(ceil_div(layer.output_channels, tiling.columns)),
      .output_channels = to_index(layer.output_channels),
      .tile_bytes = stages * stage_bytes(tiling.rows, tiling.columns),
      .weight_scales = reinterpret_cast<const float*>(buffers.packed_weights),
      .weight_sums = reinterpret_cast<const int32_t*>(buffers.packed_weights + packing.sums_offset),
      .activation = layer.activation,
      .rounding = integer::ByteCodec(layer.rounding),
      .residual = integer::ByteCodec(layer.residual),
      .output = integer::ByteCodec(layer.output),
      .buffers = buffers};
  const Grid grid{dim3(tiling.tiles(layer)), dim3(threads_for(tiling.rows)),
                  problem.tile_bytes + tiling.terms_bytes};
  launch(tiling.kernel, grid, stream, problem);
}

}  // namespace mini_infer::cuda
