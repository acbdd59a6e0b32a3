// A matrix of weights that stay as codes of 2, 4 or 8 bits: weight = (code - zero point) * scale.
//
// It is stored in stripes of as many columns as a vector has lanes. A stripe is a run of blocks,
// and a block is its scales, perhaps a vector of zero points, and then vectors of words.
//
// A word holds codes of one column. Shifted and masked, its four bytes are a quad: four codes that
// are neighbours along the depth, which is what one dot-product instruction takes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/sizes.h"
#include "kernels/cpu/strip.h"

namespace mini_infer::cpu {

// Four quads. The depth and the blocks are whole chunks, though the last block may be shorter.
inline constexpr int64_t kChunkDepth = 16;

// A narrower type must hold every scale exactly.
enum class ScaleType { kFloat32, kBFloat16, kFloat16 };

struct PackedFormat {
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t bits = 4;
  int64_t block_size = kChunkDepth;
  bool has_zero_points = false;                 // Otherwise they are 2^(bits - 1).
  std::optional<std::array<float, 16>> levels;  // What a code stands for, in place of itself.
  ScaleType scale_type = ScaleType::kFloat32;
  int64_t lanes = tile_widths().vector;

  int64_t blocks() const { return divide_up(depth, block_size); }
  int64_t stripes() const { return divide_up(columns, lanes); }

  // These count words of four bytes.
  int64_t scales_size() const { return scale_type == ScaleType::kFloat32 ? lanes : lanes / 2; }
  int64_t header_size() const { return scales_size() + (has_zero_points ? lanes : 0); }
  int64_t codes_size(int64_t rows) const { return rows * bits / 32 * lanes; }
  int64_t block_stride() const { return header_size() + codes_size(block_size); }
  int64_t stripe_size() const { return blocks() * header_size() + codes_size(depth); }
  int64_t size() const { return stripes() * stripe_size(); }
};

// Column after column, with the low bits first. Codes that a column lacks are 0.
struct ColumnCodes {
  const uint8_t* codes = nullptr;
  int64_t column_bytes = 0;
  const void* scales = nullptr;  // of the format's type
  const float* zero_points = nullptr;
};

void pack_codes(const PackedFormat& format, const ColumnCodes& source, uint32_t* packed,
                const Parallel& parallel);

}  // namespace mini_infer::cpu
