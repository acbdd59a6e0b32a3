// Each chosen tile is copied out as a small image of its own, and they are convolved as a batch.

#include "kernels/cpu/conv/winograd_tiles.h"

#include <memory>

#include "kernels/cpu/conv/algorithms.h"
#include "kernels/cpu/conv/winograd_transforms.h"
#include "kernels/cpu/packing.h"

namespace mini_infer::cpu {
namespace {

constexpr int64_t kTilesPerBatch = 128;

std::unique_ptr<float[]> allocate(int64_t floats) {
  return std::make_unique_for_overwrite<float[]>(floats);
}

// The direct algorithm's packing: one matrix, with a row for each tap and channel.
std::unique_ptr<float[]> direct_weights(const WinogradTiles& tiles, const float* packed,
                                        const Parallel& parallel) {
  const int64_t channels = tiles.shape().input_channels;
  const PanelLayout of_point(channels, tiles.shape().output_channels);
  const PanelLayout direct(9 * channels, tiles.shape().output_channels);

  auto weights = allocate(direct.size());
  parallel.for_each(direct.panels(), [&](int64_t panel, int32_t /*worker*/) {
    const int64_t panel_size = channels * direct.padded_columns(panel);
    recover_winograd_taps(tiles.tile_size(), packed + of_point.offset(panel), of_point.size(),
                          panel_size, weights.get() + direct.offset(panel), panel_size);
  });
  return weights;
}

void convolve_batch(const WinogradTiles& tiles, std::span<const int64_t> batch,
                    const float* weights, const ConvOperands& operands, const Parallel& parallel) {
  const ConvShape& shape = tiles.shape();
  const int64_t count = std::ssize(batch);
  const int64_t size = tiles.tile_size();
  const int64_t points = (size + 2) * (size + 2);
  const int64_t channels = shape.input_channels;
  const int64_t filters = shape.output_channels;
  const float* residual = operands.epilogue.residual;
  const auto inputs = allocate(count * points * channels);
  std::vector<float> results(count * size * size * filters);

  // Calls visit(offset in the output, line of results, floats) for each line of a tile.
  const auto for_each_line = [&](int64_t index, const auto& visit) {
    const WinogradTiles::Place place = tiles.place_of(batch[index]);
    for (int64_t row = 0; row < place.height; ++row) {
      visit((place.first_pixel + row * shape.window.width.output) * filters,
            results.data() + (index * size + row) * size * filters, place.width * filters);
    }
  };

  parallel.for_each(count, [&](int64_t index, int32_t /*worker*/) {
    const float* pixels[kMaxWinogradPoints];
    tiles.find_inputs(tiles.place_of(batch[index]), operands.input, pixels);
    for (int64_t point = 0; point < points; ++point) {
      std::copy_n(pixels[point], channels, inputs.get() + (index * points + point) * channels);
    }
    if (residual != nullptr) {
      for_each_line(index, [&](int64_t offset, float* line, int64_t floats) {
        std::copy_n(residual + offset, floats, line);
      });
    }
  });

  Epilogue epilogue = operands.epilogue;
  epilogue.residual = residual != nullptr ? results.data() : nullptr;
  const WindowAxis axis{.input = size + 2, .output = size, .kernel = 3};
  make_direct_convolution({count, channels, filters, 1, {.height = axis, .width = axis}}, 1)
      ->run({inputs.get(), weights, results.data(), epilogue}, parallel);

  parallel.for_each(count, [&](int64_t index, int32_t /*worker*/) {
    for_each_line(index, [&](int64_t offset, const float* line, int64_t floats) {
      std::copy_n(line, floats, operands.output + offset);
    });
  });
}

}  // namespace

void convolve_tiles_directly(const WinogradTiles& tiles, std::span<const int64_t> chosen,
                             const ConvOperands& operands, const Parallel& parallel) {
  if (chosen.empty()) {
    return;
  }
  const auto weights = direct_weights(tiles, operands.packed_weights, parallel);
  const int64_t batches = divide_up(std::ssize(chosen), kTilesPerBatch);
  for (int64_t batch = 0; batch < batches; ++batch) {
    const Range part = part_of(std::ssize(chosen), batches, batch);
    convolve_batch(tiles, chosen.subspan(part.begin, part.size()), weights.get(), operands,
                   parallel);
  }
}

}  // namespace mini_infer::cpu
