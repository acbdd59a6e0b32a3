#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "kernels/cpu/conv/convolution.h"

namespace mini_infer::cpu {

// A 3 x 3 convolution's output, cut into square tiles. They are counted over the whole batch.
class WinogradTiles {
 public:
  struct Place {
    int64_t image;  // or plane, of a three-dimensional one
    int64_t y;
    int64_t x;
    int64_t height;  // of the part that lies inside the output
    int64_t width;
    int64_t first_pixel;
  };

  WinogradTiles(const ConvShape& shape, int64_t tile_size)
      : shape_(shape),
        tile_size_(tile_size),
        down_(divide_up(shape.window.height.output, tile_size)),
        across_(divide_up(shape.window.width.output, tile_size)),
        zeros_(shape.input_channels) {}

  const ConvShape& shape() const { return shape_; }
  int64_t tile_size() const { return tile_size_; }
  int64_t count() const { return shape_.batch * shape_.window.depth.output * down_ * across_; }

  Place place_of(int64_t tile) const {
    const auto& [depth, height, width] = shape_.window;
    const int64_t image = tile / across_ / down_;
    const int64_t y = tile / across_ % down_ * tile_size_;
    const int64_t x = tile % across_ * tile_size_;
    return {image,
            y,
            x,
            std::min(tile_size_, height.output - y),
            std::min(tile_size_, width.output - x),
            (image * height.output + y) * width.output + x};
  }

  // Points to the channels of each of the tile's (tile_size + 2)^2 inputs.
  void find_inputs(const Place& place, const float* input, const float** pixels) const {
    const auto& [depth, height, width] = shape_.window;
    const int64_t side = tile_size_ + 2;
    const int64_t channels = shape_.input_channels;
    const int64_t left = width.position(place.x, 0);
    const Range columns{std::max<int64_t>(-left, 0), std::min(width.input - left, side)};

    if (columns.size() < side || height.position(place.y, 0) < 0 ||
        height.position(place.y, side) > height.input) {
      std::fill_n(pixels, side * side, zeros_.data());
    }
    for (int64_t row = 0; row < side; ++row, pixels += side) {
      if (const int64_t y = height.position(place.y, row); y >= 0 && y < height.input) {
        const int64_t first = (place.image * height.input + y) * width.input + left;
        for (int64_t column = columns.begin; column < columns.end; ++column) {
          pixels[column] = input + (first + column) * channels;
        }
      }
    }
  }

 private:
  ConvShape shape_;
  int64_t tile_size_;
  int64_t down_;
  int64_t across_;
  std::vector<float> zeros_;  // what a pixel in the padding reads
};

// Computes the chosen tiles by the direct algorithm, from Winograd's packed weights. Few inputs
// need it, so it allocates its memory rather than have every run reserve it.
void convolve_tiles_directly(const WinogradTiles& tiles, std::span<const int64_t> chosen,
                             const ConvOperands& operands, const Parallel& parallel);

}  // namespace mini_infer::cpu
