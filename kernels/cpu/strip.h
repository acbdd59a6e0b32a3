#pragma once

// The micro-kernel under every matrix product, convolution and attention.

#include <cstdint>
#include <span>

#include "kernels/cpu/epilogue.h"

namespace mini_infer::cpu {

// A strip is computed in tiles of up to this many rows, each held in registers.
inline constexpr int64_t kTileRows = 6;

// The widths of the active instruction set, in floats.
struct TileWidths {
  int64_t vector;
  int64_t panel;
};

TileWidths tile_widths();

// What the four-byte words of A and B hold. Pairs need AVX-512 BF16, and are summed in floats.
enum class WordKind { kFloats, kBFloat16Pairs };

// Some rows of A times a band of a packed B: output = clip(A * band + bias + addend).
//
// A is read where it lies. A row is a list of equally long segments at fixed offsets from the
// row's pointer: one for a matrix, and one for each run of taps of a convolution.
struct Strip {
  WordKind words = WordKind::kFloats;
  std::span<const float* const> rows;
  std::span<const int64_t> segment_offsets;
  int64_t segment_length = 0;
  int64_t shift = 0;  // added to every offset

  const float* band = nullptr;  // panels that follow each other without a gap
  int64_t columns = 0;

  const float* bias = nullptr;
  const float* addend = nullptr;  // has the output's stride, and may be the output
  Bounds bounds;
  float* output = nullptr;
  int64_t output_stride = 0;

  // The weights that the next strip needs, fetched bit by bit so that memory is never waited for.
  std::span<const float> upcoming;
};

void multiply_strip(const Strip& strip);

// sums += each of `count` rows of `length` floats, which are `stride` apart.
void add_rows(const float* rows, int64_t count, int64_t length, int64_t stride, float* sums);

}  // namespace mini_infer::cpu
