#include "kernels/cpu/narrow/packed_matrix.h"

#include <bit>
#include <cstring>

namespace mini_infer::cpu {
namespace {

// Moves codes that follow each other to their places in the quads.
template <int kBits>
uint32_t arrange_in_quads(uint32_t codes) {
  uint32_t word = 0;
#pragma GCC unroll 16
  for (int index = 0; index < 32 / kBits; ++index) {
    const uint32_t code = codes >> (index * kBits) & ((1U << kBits) - 1);
    word |= code << (index % 4 * 8 + index / 4 * kBits);
  }
  return word;
}

uint32_t read_word(const uint8_t* bytes, int64_t count, int64_t offset) {
  uint32_t word = 0;
  if (offset + 4 <= count) {
    std::memcpy(&word, bytes + offset, 4);
  } else if (offset < count) {
    std::memcpy(&word, bytes + offset, count - offset);
  }
  return word;
}

template <int kBits>
void pack_column(const PackedFormat& format, const ColumnCodes& source, int64_t column,
                 uint32_t* stripe) {
  const uint8_t* bytes = source.codes + column * source.column_bytes;
  const int64_t lanes = format.lanes;
  const int64_t blocks = format.blocks();
  const int64_t lane = column % lanes;
  const int64_t scale_bytes = 4 * format.scales_size() / lanes;

  uint32_t* to = stripe;
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t index = column * blocks + block;
    std::copy_n(static_cast<const std::byte*>(source.scales) + index * scale_bytes, scale_bytes,
                reinterpret_cast<std::byte*>(to) + lane * scale_bytes);
    if (format.has_zero_points) {
      to[format.scales_size() + lane] = std::bit_cast<uint32_t>(source.zero_points[index]);
    }
    to += format.header_size();

    const int64_t end = std::min((block + 1) * format.block_size, format.depth);
    for (int64_t k = block * format.block_size; k < end; k += 32 / kBits, to += lanes) {
      to[lane] = arrange_in_quads<kBits>(read_word(bytes, source.column_bytes, k * kBits / 8));
    }
  }
}

}  // namespace

void pack_codes(const PackedFormat& format, const ColumnCodes& source, uint32_t* packed,
                const Parallel& parallel) {
  const auto pack = format.bits == 2   ? pack_column<2>
                    : format.bits == 4 ? pack_column<4>
                                       : pack_column<8>;

  parallel.for_each(format.stripes(), [&](int64_t stripe, int32_t /*worker*/) {
    uint32_t* words = packed + stripe * format.stripe_size();
    const int64_t first = stripe * format.lanes;
    const int64_t count = std::min(format.lanes, format.columns - first);
    if (count < format.lanes) {
      std::fill_n(words, format.stripe_size(), 0);
    }
    for (int64_t lane = 0; lane < count; ++lane) {
      pack(format, source, first + lane, words);
    }
  });
}

}  // namespace mini_infer::cpu
