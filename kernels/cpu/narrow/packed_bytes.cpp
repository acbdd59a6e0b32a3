// Multiplies packed codes by rows that are rounded to bytes, with x86's dot products.

#include "kernels/cpu/narrow/encoding.h"
#include "kernels/cpu/narrow/packed_stripes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/narrow/packed_bytes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/narrow/packed_stripes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

// A NaN or an infinity makes the scale NaN, and so the whole row of results.
RoundedBlock round_block(const float* values, int64_t count, int8_t* steps) {
  Vector largest = splat(0);
  Vector zero_if_finite = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    largest = hn::Max(largest, hn::Abs(load(values + i)));
    zero_if_finite = hn::MulAdd(load(values + i), splat(0), zero_if_finite);
  }

  // The reciprocal of anything smaller would be infinite.
  const float range = std::max(max_of_lanes(largest), 1e-36F);
  const Vector factor = splat(127 / range);
  Vector sum = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector rounded = hn::Round(hn::Mul(load(values + i), factor));
    const hn::Rebind<int8_t, Floats> bytes;
    hn::StoreU(hn::DemoteTo(bytes, hn::ConvertTo(kIntegers, rounded)), bytes, steps + i);
    sum = hn::Add(sum, rounded);
  }

  const float scale = range / 127 + sum_of_lanes(zero_if_finite);
  return {scale, scale * sum_of_lanes(sum)};
}

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

// As a float, because AMD's integer broadcast takes a turn on an arithmetic unit.
HWY_INLINE Integers broadcast_word(const int8_t* bytes) {
  float word = 0;
  std::memcpy(&word, bytes, kWordBytes);
  return hn::BitCast(kIntegers, splat(word));
}

// Assembly needs no Highway target for each extension.
HWY_INLINE Integers add_quad_products(Integers sums, Words codes, Integers steps) {
  if constexpr (HWY_TARGET == HWY_AVX3) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(codes.raw), "v"(steps.raw));
  } else {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(codes.raw), "x"(steps.raw));
  }
  return sums;
}

// These sums have 16 bits, which a chunk of 4-bit codes cannot overflow.
HWY_INLINE Integers pair_products(Words codes, Integers steps) {
  asm("vpmaddubsw %0, %1, %0" : "+v"(steps.raw) : "v"(codes.raw));
  return steps;
}

HWY_INLINE Integers add_pairs(Integers pairs, Integers more) {
  asm("vpaddw %1, %0, %0" : "+v"(pairs.raw) : "v"(more.raw));
  return pairs;
}

HWY_INLINE Integers widen_pairs(Integers pairs, int16_t factor) {
  const auto factors = hn::Set(hn::Repartition<int16_t, Floats>(), factor);
  asm("vpmaddwd %1, %0, %0" : "+v"(pairs.raw) : "v"(factors.raw));
  return pairs;
}

template <int kBits, bool kHasVnni>
struct RoundedTiles {
  const PackedFormat& format;
  const PackedProduct& product;
  const RoundedRows& input;

  template <int kRows>
  void multiply(int64_t first_row, int64_t stripe) const {
    const int64_t depth = format.depth;
    const int64_t block_size = format.block_size;
    const int64_t blocks = format.blocks();
    const int8_t* steps = input.steps + first_row * depth;
    const RoundedBlock* block = input.blocks + first_row * blocks;

    StripeReader<kBits> reader(format, product.weights, stripe);
    Vector totals[kRows];
    set_all(totals, splat(0));

    for (int64_t k = 0; k < depth; ++block) {
      const auto header = reader.read_header();
      Integers sums[kRows];
      set_all(sums, hn::Zero(kIntegers));

      for (const int64_t end = std::min(k + block_size, depth); k < end; k += kChunkDepth) {
        add_chunk(reader, steps + k, depth, sums);
        reader.next_chunk();
      }

      HWY_UNROLL(4)
      for (int row = 0; row < kRows; ++row) {
        const RoundedBlock& own = block[row * blocks];
        const Vector sum = hn::Mul(hn::ConvertTo(kFloats, sums[row]), splat(own.scale));
        const Vector centred = hn::NegMulAdd(header.zero_point, splat(own.sum), sum);
        totals[row] = hn::MulAdd(header.scale, centred, totals[row]);
      }
    }

    HWY_UNROLL(4)
    for (int row = 0; row < kRows; ++row) {
      write_sums(format, product, first_row + row, stripe, totals[row]);
    }
  }

  // Without VNNI, products of two bytes could saturate. So an 8-bit code goes in two halves.
  template <int kRows>
  static HWY_INLINE void add_chunk(const StripeReader<kBits>& reader, const int8_t* steps,
                                   int64_t stride, Integers (&sums)[kRows]) {
    constexpr int kPartBits = kHasVnni ? kBits : std::min(kBits, 4);
    const Words mask = hn::Set(kWords, 0x01010101U * ((1U << kPartBits) - 1));

    HWY_UNROLL(2)
    for (int shift = 0; shift < kBits; shift += kPartBits) {
      Integers pairs[kRows];
      HWY_UNROLL(4)
      for (int quad = 0; quad < 4; ++quad) {
        const Words codes = hn::And(hn::ShiftRightSame(reader.quad(quad), shift), mask);
        HWY_UNROLL(4)
        for (int row = 0; row < kRows; ++row) {
          const Integers word = broadcast_word(steps + row * stride + quad * kWordBytes);
          if constexpr (kHasVnni) {
            sums[row] = add_quad_products(sums[row], codes, word);
          } else {
            const Integers products = pair_products(codes, word);
            pairs[row] = quad == 0 ? products : add_pairs(pairs[row], products);
          }
        }
      }

      if constexpr (!kHasVnni) {
        HWY_UNROLL(4)
        for (int row = 0; row < kRows; ++row) {
          sums[row] = hn::Add(sums[row], widen_pairs(pairs[row], static_cast<int16_t>(1 << shift)));
        }
      }
    }
  }
};

template <int kBits>
void multiply_codes(const PackedFormat& format, const PackedProduct& product,
                    const RoundedRows& input, Range rows, Range stripes) {
  if (is_native(Encoding::kByteQuads)) {
    for_each_tile(RoundedTiles<kBits, true>{format, product, input}, rows, stripes);
  } else {
    for_each_tile(RoundedTiles<kBits, false>{format, product, input}, rows, stripes);
  }
}

#else

template <int kBits>
void multiply_codes(const PackedFormat& /*format*/, const PackedProduct& /*product*/,
                    const RoundedRows& /*input*/, Range /*rows*/, Range /*stripes*/) {
  std::abort();  // has_byte_products is false here.
}

#endif

}  // namespace

void round_rows(const PackedFormat& format, const float* input, Range rows, const RoundedRows& to) {
  RoundedBlock* block = to.blocks + rows.begin * format.blocks();
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t k = 0; k < format.depth; k += format.block_size) {
      const int64_t first = row * format.depth + k;
      const int64_t count = std::min(format.block_size, format.depth - k);
      *block++ = round_block(input + first, count, to.steps + first);
    }
  }
}

void multiply_rounded_rows(const PackedFormat& format, const PackedProduct& product,
                           const RoundedRows& input, Range rows, Range stripes) {
  const auto multiply = format.bits == 2   ? multiply_codes<2>
                        : format.bits == 4 ? multiply_codes<4>
                                           : multiply_codes<8>;
  multiply(format, product, input, rows, stripes);
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {

bool has_byte_products() {
  return is_native(Encoding::kLimitedByteQuads);
}

void round_rows(const PackedFormat& format, const float* input, Range rows, const RoundedRows& to) {
  MINI_INFER_DISPATCH(round_rows)(format, input, rows, to);
}

void multiply_rounded_rows(const PackedFormat& format, const PackedProduct& product,
                           const RoundedRows& input, Range rows, Range stripes) {
  MINI_INFER_DISPATCH(multiply_rounded_rows)(format, product, input, rows, stripes);
}

}  // namespace mini_infer::cpu
#endif
