// Winograd's convolution, in blocks of tiles. A block's inputs are transformed once. Then, for
// each band of filters, there is one product at each point, and the results are transformed back
// while they are still in the cache. The weights are a packed matrix for each point.
//
// A tile whose inputs are not safe for the transforms is left out, and computed directly at the
// end.

#include <algorithm>
#include <vector>

#include "kernels/cpu/conv/algorithms.h"
#include "kernels/cpu/conv/winograd_safety.h"
#include "kernels/cpu/conv/winograd_tiles.h"
#include "kernels/cpu/conv/winograd_transforms.h"
#include "kernels/cpu/packing.h"
#include "kernels/cpu/strip.h"

namespace mini_infer::cpu {
namespace {

constexpr int64_t kSmallBlockTiles = 4 * kTileRows;
constexpr int64_t kSmallWeightFloats = 256 * 1024;
constexpr int64_t kMinBlocksPerThread = 2;

// Large weights come from memory for every block, so they get the largest blocks.
constexpr int64_t kMaxBlockTiles = 11 * kTileRows;

// Every band reads all the transformed inputs again. No panel is wider.
constexpr int64_t kBandColumns = 64;

// An odd number of cache lines, so that the points of a tile do not compete for a cache set.
int64_t spread_stride(int64_t floats) {
  return (divide_up(floats, kFloatsPerCacheLine) | 1) * kFloatsPerCacheLine;
}

class WinogradConvolution final : public Convolution {
 public:
  WinogradConvolution(const ConvShape& shape, int64_t tile_size, int32_t threads)
      : shape_(shape),
        tile_size_(tile_size),
        points_((tile_size + 2) * (tile_size + 2)),
        threads_(threads),
        layout_(shape.input_channels, shape.output_channels),
        bands_(divide_up(shape.output_channels, kBandColumns)),
        grid_(shape, tile_size),
        tiles_(grid_.count()),
        padded_channels_(round_up(shape.input_channels, tile_widths().vector)) {
    const bool small_weights = packed_size() <= kSmallWeightFloats;
    blocks_ = divide_up(tiles_, small_weights ? kSmallBlockTiles : kMaxBlockTiles);
    shares_inputs_ = threads > 1 && blocks_ < kMinBlocksPerThread * threads;
    if (shares_inputs_) {
      const int64_t wanted = divide_up(threads, bands_);
      blocks_ = std::max(blocks_, std::min(wanted, divide_up(tiles_, kTileRows)));
    } else {
      blocks_ = round_up(blocks_, threads);
    }

    const int64_t block_tiles = divide_up(tiles_, std::max<int64_t>(blocks_, 1));
    input_stride_ = spread_stride((shares_inputs_ ? tiles_ : block_tiles) * padded_channels_);
    product_stride_ = spread_stride(block_tiles * kBandColumns);
  }

  int64_t packed_size() const override { return points_ * layout_.size(); }

  void pack(const float* weights, float* packed, const Parallel& parallel) const override {
    const int64_t channels = shape_.input_channels;
    parallel.for_each(layout_.panels(), [&](int64_t panel, int32_t /*worker*/) {
      const int64_t width = layout_.padded_columns(panel);
      const float* filters = weights + layout_.first_column(panel) * channels * 9;
      float taps[9 * kBandColumns] = {};
      for (int64_t channel = 0; channel < channels; ++channel) {
        transpose(filters + channel * 9, layout_.columns(panel), 9, channels * 9, taps, width);
        transform_winograd_weights(tile_size_, taps, width,
                                   {packed + layout_.offset(panel, channel), layout_.size()});
      }
    });
  }

  int64_t workspace_size() const override {
    return transformed_size() + divide_up(tiles_, sizeof(float));
  }

  void run(const ConvOperands& operands, const Parallel& parallel) const override {
    if (shares_inputs_) {
      run_by_bands(operands, parallel);
    } else {
      run_by_blocks(operands, parallel);
    }

    std::vector<int64_t> unsafe;
    for (int64_t tile = 0; tile < tiles_; ++tile) {
      if (safety_flags(operands)[tile] == 0) {
        unsafe.push_back(tile);
      }
    }
    convolve_tiles_directly(grid_, unsafe, operands, parallel);
  }

 private:
  int64_t transformed_size() const {
    return points_ * (threads_ * product_stride_ + (shares_inputs_ ? 1 : threads_) * input_stride_);
  }

  // A byte for each tile, after the products and the inputs.
  uint8_t* safety_flags(const ConvOperands& operands) const {
    return reinterpret_cast<uint8_t*>(operands.workspace + transformed_size());
  }

  float* products_of(const ConvOperands& operands, int64_t worker) const {
    return operands.workspace + worker * points_ * product_stride_;
  }

  float* inputs_of(const ConvOperands& operands, int64_t worker) const {
    return products_of(operands, threads_) + worker * points_ * input_stride_;
  }

  // Many tiles: a thread takes a block from its inputs to its outputs.
  void run_by_blocks(const ConvOperands& operands, const Parallel& parallel) const {
    parallel.for_each(blocks_, [&](int64_t block, int32_t worker) {
      const Range tiles = part_of(tiles_, blocks_, block);
      float* inputs = inputs_of(operands, worker);
      float* products = products_of(operands, worker);
      transform_inputs(operands, tiles, inputs);
      for (int64_t band = 0; band < bands_; ++band) {
        multiply(operands.packed_weights, band, inputs, tiles.size(), products);
        transform_outputs(operands, band, tiles, products);
      }
    });
  }

  // Few tiles: the threads share the transformed inputs and divide the weights.
  void run_by_bands(const ConvOperands& operands, const Parallel& parallel) const {
    float* inputs = inputs_of(operands, 0);
    parallel.for_ranges(tiles_, 1, [&](int64_t begin, int64_t end) {
      transform_inputs(operands, {begin, end}, inputs + begin * padded_channels_);
    });
    parallel.for_each(bands_ * blocks_, [&](int64_t task, int32_t worker) {
      const int64_t band = task / blocks_;
      const Range tiles = part_of(tiles_, blocks_, task % blocks_);
      float* products = products_of(operands, worker);
      multiply(operands.packed_weights, band, inputs + tiles.begin * padded_channels_, tiles.size(),
               products);
      transform_outputs(operands, band, tiles, products);
    });
  }

  void transform_inputs(const ConvOperands& operands, Range tiles, float* inputs) const {
    const int64_t channels = shape_.input_channels;
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, inputs += padded_channels_) {
      const WinogradTiles::Place place = grid_.place_of(tile);
      const float* pixels[kMaxWinogradPoints];
      grid_.find_inputs(place, operands.input, pixels);
      const bool is_safe =
          transform_winograd_input(tile_size_, pixels, channels, {inputs, input_stride_}) ||
          is_safe_for_winograd(tile_size_, pixels, channels, place.height, place.width);
      safety_flags(operands)[tile] = is_safe ? 1 : 0;
    }
  }

  void multiply(const float* weights, int64_t band, const float* inputs, int64_t tiles,
                float* products) const {
    const float* rows[kMaxBlockTiles];
    for (int64_t tile = 0; tile < tiles; ++tile) {
      rows[tile] = inputs + tile * padded_channels_;
    }

    const int64_t no_offset = 0;
    Strip strip;
    strip.rows = {rows, rows + tiles};
    strip.segment_offsets = {&no_offset, 1};
    strip.segment_length = shape_.input_channels;
    strip.columns = band_weights(weights, band, 0).size() / shape_.input_channels;
    strip.output_stride = kBandColumns;

    for (int64_t point = 0; point < points_; ++point) {
      strip.shift = point * input_stride_;
      strip.band = band_weights(weights, band, point).data();
      strip.output = products + point * product_stride_;
      strip.upcoming = point + 1 < points_ ? band_weights(weights, band, point + 1)
                                           : band_weights(weights, (band + 1) % bands_, 0);
      multiply_strip(strip);
    }
  }

  std::span<const float> band_weights(const float* weights, int64_t band, int64_t point) const {
    const int64_t size = kBandColumns * shape_.input_channels;
    const float* matrix = weights + point * layout_.size();
    return {matrix + band * size, matrix + std::min((band + 1) * size, layout_.size())};
  }

  void transform_outputs(const ConvOperands& operands, int64_t band, Range tiles,
                         float* products) const {
    const Epilogue& epilogue = operands.epilogue;
    const SplitActivation activation(epilogue.activation);
    const int64_t channels = shape_.output_channels;
    const int64_t first = band * kBandColumns;
    const int64_t columns = std::min(kBandColumns, channels - first);

    for (int64_t index = tiles.begin; index < tiles.end; ++index, products += kBandColumns) {
      // Its output may be the residual that the direct algorithm has yet to read.
      if (safety_flags(operands)[index] == 0) {
        continue;
      }
      const WinogradTiles::Place place = grid_.place_of(index);
      const int64_t offset = place.first_pixel * channels + first;
      const WinogradOutputTile tile{
          .output = operands.output + offset,
          .residual = epilogue.residual != nullptr ? epilogue.residual + offset : nullptr,
          .bias = epilogue.bias != nullptr ? epilogue.bias + first : nullptr,
          .bounds = activation.bounds,
          .height = place.height,
          .width = place.width,
          .line_stride = shape_.window.width.output * channels,
          .pixel_stride = channels};
      transform_winograd_output(tile_size_, {products, product_stride_}, columns, tile);
      for (int64_t row = 0; row < tile.height; ++row) {
        activation.finish(tile.output + row * tile.line_stride, tile.width, columns, channels);
      }
    }
  }

  ConvShape shape_;
  int64_t tile_size_;
  int64_t points_;
  int64_t threads_;
  PanelLayout layout_;
  int64_t bands_;
  WinogradTiles grid_;
  int64_t tiles_;
  int64_t padded_channels_;
  int64_t blocks_;
  bool shares_inputs_;
  int64_t input_stride_;    // from point to point, in the transformed inputs
  int64_t product_stride_;  // and in the products
};

}  // namespace

std::unique_ptr<Convolution> make_winograd_convolution(const ConvShape& shape, int64_t tile_size,
                                                       int32_t threads) {
  return std::make_unique<WinogradConvolution>(shape, tile_size, threads);
}

}  // namespace mini_infer::cpu
