// Narrow products multiply numbers of 8 or 16 bits, and sum them in 32. Neighbours along the depth
// share a word of four bytes, and one instruction adds a word's products to a sum.
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/narrow/quantization.h"
#include "kernels/cpu/sizes.h"

namespace mini_infer::cpu {

enum class Encoding {
  // Bytes less their zero points. It holds any weights.
  kInt16Pairs,
  // Bytes, for VNNI and for Arm's SDOT. The weights are signed, and their zero points must be 0.
  kByteQuads,
  // The same for AVX2, where each pair of products is first summed in 16 bits, with saturation.
  // The few weights that could cause that are reduced, and their excess is added separately.
  kLimitedByteQuads,
  kBFloat16Pairs,
  // kByteQuads and kBFloat16Pairs, for the matrix unit.
  kByteTiles,
  kBFloat16Tiles,
};

inline constexpr int64_t kWordBytes = 4;

constexpr bool is_tiled(Encoding encoding) {
  return encoding == Encoding::kByteTiles || encoding == Encoding::kBFloat16Tiles;
}

constexpr bool is_bfloat16(Encoding encoding) {
  return encoding == Encoding::kBFloat16Pairs || encoding == Encoding::kBFloat16Tiles;
}

constexpr int64_t element_bytes(Encoding encoding) {
  return encoding == Encoding::kInt16Pairs || is_bfloat16(encoding) ? 2 : 1;
}

constexpr int64_t elements_per_word(Encoding encoding) {
  return kWordBytes / element_bytes(encoding);
}

// x86 multiplies unsigned inputs by the signed weights. SDOT wants both signed.
constexpr bool has_signed_inputs([[maybe_unused]] Encoding encoding) {
#if defined(__aarch64__)
  return encoding == Encoding::kByteQuads;
#else
  return false;
#endif
}

// Rounds half to even.
inline uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// Whether the processor has an instruction for it. The baseline runs x86's integer ones, slowly.
bool is_native(Encoding encoding);

// Whether kBFloat16Pairs is worth using. Intel's instruction for it is no faster than two of
// floats.
bool pairs_outrun_floats();

// Writes some of the input's elements as a product's left operand. They are floats for bfloat16.
void encode(Encoding encoding, const NarrowInput& input, Range elements, std::byte* to);

}  // namespace mini_infer::cpu
