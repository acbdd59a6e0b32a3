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
    shares_products_ = fetches_less_by_points();
    shares_inputs_ = shares_inputs_ || shares_products_;
    input_stride_ = spread_stride((shares_inputs_ ? tiles_ : block_tiles) * padded_channels_);
    product_stride_ =
        spread_stride((shares_products_ ? bands_ * tiles_ : block_tiles) * kBandColumns);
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
    if (shares_products_) {
      run_by_points(operands, parallel);
    } else if (shares_inputs_) {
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
  // Whether a thread then fetches fewer floats, although the inputs and the products change cores.
  bool fetches_less_by_points() const {
    constexpr int64_t kMinThreads = 3;
    constexpr int64_t kFloatsPerExtraPass = 8 * 1024;
    const int64_t inputs = points_ * tiles_ * padded_channels_;
    const int64_t products = points_ * tiles_ * shape_.output_channels;
    const int64_t by_blocks =
        shares_inputs_ ? divide_up(bands_ * blocks_, threads_) *
                             (packed_size() / bands_ + inputs / std::max<int64_t>(blocks_, 1))
                       : packed_size();
    return threads_ >= kMinThreads &&
           (packed_size() + 2 * (inputs + products)) / threads_ + kFloatsPerExtraPass < by_blocks;
  }

  int64_t product_buffers() const { return shares_products_ ? 1 : threads_; }

  int64_t transformed_size() const {
    return points_ *
           (product_buffers() * product_stride_ + (shares_inputs_ ? 1 : threads_) * input_stride_);
  }

  // A byte for each tile, after the products and the inputs.
  uint8_t* safety_flags(const ConvOperands& operands) const {
    return reinterpret_cast<uint8_t*>(operands.workspace + transformed_size());
  }

  float* products_of(const ConvOperands& operands, int64_t worker) const {
    return operands.workspace + worker * points_ * product_stride_;
  }

  float* inputs_of(const ConvOperands& operands, int64_t worker) const {
    return products_of(operands, product_buffers()) + worker * points_ * input_stride_;
  }

  // Many tiles: a thread takes a block from its inputs to its outputs.
  void run_by_blocks(const ConvOperands& operands, const Parallel& parallel) const {
    parallel.for_each(blocks_, [&](int64_t block, int32_t worker) {
      const Range tiles = part_of(tiles_, blocks_, block);
      float* inputs = inputs_of(operands, worker);
      float* products = products_of(operands, worker);
      transform_inputs(operands, tiles, inputs);
      for (int64_t band = 0; band < bands_; ++band) {
        multiply(operands.packed_weights, band, {0, points_}, inputs, tiles.size(), products);
        transform_outputs(operands, band, tiles, products);
      }
    });
  }

  // Few tiles: the threads share the transformed inputs and divide the weights.
  void run_by_bands(const ConvOperands& operands, const Parallel& parallel) const {
    const float* inputs = transform_all_inputs(operands, parallel);
    parallel.for_each(bands_ * blocks_, [&](int64_t task, int32_t worker) {
      const int64_t band = task / blocks_;
      const Range tiles = part_of(tiles_, blocks_, task % blocks_);
      float* products = products_of(operands, worker);
      multiply(operands.packed_weights, band, {0, points_}, inputs + tiles.begin * padded_channels_,
               tiles.size(), products);
      transform_outputs(operands, band, tiles, products);
    });
  }

  // Many threads: they divide the points, so that no weight is fetched twice.
  void run_by_points(const ConvOperands& operands, const Parallel& parallel) const {
    const float* inputs = transform_all_inputs(operands, parallel);
    const auto products = [&](int64_t band, int64_t tile) {
      return products_of(operands, 0) + (band * tiles_ + tile) * kBandColumns;
    };

    const int64_t blocks = divide_up(tiles_, kMaxBlockTiles);
    parallel.for_each(points_ * bands_, [&](int64_t task, int32_t /*worker*/) {
      const int64_t point = task / bands_;
      const int64_t band = task % bands_;
      for (int64_t block = 0; block < blocks; ++block) {
        const Range tiles = part_of(tiles_, blocks, block);
        multiply(operands.packed_weights, band, {point, point + 1},
                 inputs + tiles.begin * padded_channels_, tiles.size(),
                 products(band, tiles.begin));
      }
    });

    parallel.for_ranges(tiles_, 1, [&](int64_t begin, int64_t end) {
      for (int64_t band = 0; band < bands_; ++band) {
        transform_outputs(operands, band, {begin, end}, products(band, begin));
      }
    });
  }

  const float* transform_all_inputs(const ConvOperands& operands, const Parallel& parallel) const {
    float* inputs = inputs_of(operands, 0);
    parallel.for_ranges(tiles_, 1, [&](int64_t begin, int64_t end) {
      transform_inputs(operands, {begin, end}, inputs + begin * padded_channels_);
    });
    return inputs;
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

  void multiply(const float* weights, int64_t band, Range points, const float* inputs,
                int64_t tiles, float* products) const {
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

    for (int64_t point = points.begin; point < points.end; ++point) {
      strip.shift = point * input_stride_;
      strip.band = band_weights(weights, band, point).data();
      strip.output = products + point * product_stride_;
      strip.upcoming = weights_after(weights, band, point);
      multiply_strip(strip);
    }
  }

  std::span<const float> weights_after(const float* weights, int64_t band, int64_t point) const {
    const int64_t next_band = (band + 1) % bands_;
    const int64_t next_point = (point + 1) % points_;
    return shares_products_ ? band_weights(weights, next_band, next_band == 0 ? next_point : point)
                            : band_weights(weights, next_point == 0 ? next_band : band, next_point);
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
  bool shares_products_;
  int64_t input_stride_;    // from point to point, in the transformed inputs
  int64_t product_stride_;  // and in the products
};

}  // namespace

std::unique_ptr<Convolution> make_winograd_convolution(const ConvShape& shape, int64_t tile_size,
                                                       int32_t threads) {
  return std::make_unique<WinogradConvolution>(shape, tile_size, threads);
}

}  // namespace mini_infer::cpu
