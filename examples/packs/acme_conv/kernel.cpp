#include "kernel.h"

#include <algorithm>

namespace acme {
namespace {

// `corner` is the offset in the image of the top left of the first pixel's window.
template <int kPixels>
void convolve_pixels(const Geometry& geometry, const float* image, int64_t corner,
                     const float* filter, const float* bias, float* output) {
  const auto& [channels, rows, columns] = geometry;

  float sums[kPixels][kBlock];
  for (auto& sum : sums) {
    std::copy_n(bias, kBlock, sum);
  }

  for (int64_t channel = 0; channel < channels; ++channel) {
    const float* plane =
        image + corner + channel / kBlock * geometry.padded_plane() + channel % kBlock;
    for (int64_t i = 0; i < rows.kernel; ++i) {
      for (int64_t j = 0; j < columns.kernel; ++j, filter += kBlock) {
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          const float x = plane[(i * columns.padded() + j + pixel * columns.stride) * kBlock];
          for (int lane = 0; lane < kBlock; ++lane) {
            sums[pixel][lane] += x * filter[lane];
          }
        }
      }
    }
  }

  for (const auto& sum : sums) {
    output = std::copy_n(sum, kBlock, output);
  }
}

}  // namespace

void pack_filters(const float* weights, int64_t filters, int64_t size, float* packed) {
  std::fill_n(packed, blocks_of(filters) * size * kBlock, 0.0F);
  for (int64_t filter = 0; filter < filters; ++filter) {
    for (int64_t i = 0; i < size; ++i) {
      packed[(filter / kBlock * size + i) * kBlock + filter % kBlock] = weights[filter * size + i];
    }
  }
}

void pad_plane(const Geometry& geometry, const float* plane, float* padded) {
  const auto& [channels, rows, columns] = geometry;

  std::fill_n(padded, geometry.padded_plane(), 0.0F);
  for (int64_t row = 0; row < rows.input; ++row) {
    std::copy_n(plane + row * columns.input * kBlock, columns.input * kBlock,
                padded + ((rows.pad_begin + row) * columns.padded() + columns.pad_begin) * kBlock);
  }
}

template <int kPixels>
void convolve(const Geometry& geometry, const float* image, const float* filter, const float* bias,
              float* output) {
  const auto& [channels, rows, columns] = geometry;

  for (int64_t row = 0; row < rows.output; ++row) {
    for (int64_t column = 0; column < columns.output;) {
      const int64_t corner =
          (row * rows.stride * columns.padded() + column * columns.stride) * kBlock;
      float* pixels = output + (row * columns.output + column) * kBlock;

      if (column + kPixels <= columns.output) {
        convolve_pixels<kPixels>(geometry, image, corner, filter, bias, pixels);
        column += kPixels;
      } else {
        convolve_pixels<1>(geometry, image, corner, filter, bias, pixels);
        ++column;
      }
    }
  }
}

template decltype(convolve<1>) convolve<1>;
template decltype(convolve<4>) convolve<4>;

}  // namespace acme
