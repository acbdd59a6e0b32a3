// A direct convolution on images whose channels come in blocks.
#pragma once

#include <cstdint>

namespace acme {

// The layout is [N, ceil(C / kBlock), H, W, kBlock]. What lies past the last channel is never read.
inline constexpr const char* kBlocked = "acme_c8";
inline constexpr int64_t kBlock = 8;

constexpr int64_t blocks_of(int64_t channels) {
  return (channels + kBlock - 1) / kBlock;
}

struct Axis {
  int64_t input;
  int64_t output;
  int64_t kernel;
  int64_t stride;
  int64_t pad_begin;
  int64_t pad_end;

  int64_t padded() const { return pad_begin + input + pad_end; }
};

struct Geometry {
  int64_t channels;
  Axis rows;
  Axis columns;

  int64_t padded_plane() const { return rows.padded() * columns.padded() * kBlock; }
  int64_t filter_size() const { return channels * rows.kernel * columns.kernel * kBlock; }
};

// From [filters, size] to [ceil(filters / kBlock), size, kBlock], filled up with zeros.
void pack_filters(const float* weights, int64_t filters, int64_t size, float* packed);

// Copies one block of an image's channels into a border of zeros.
void pad_plane(const Geometry& geometry, const float* plane, float* padded);

// Computes one block of channels for one padded image, kPixels at a time.
template <int kPixels>
void convolve(const Geometry& geometry, const float* image, const float* filter, const float* bias,
              float* output);

}  // namespace acme
