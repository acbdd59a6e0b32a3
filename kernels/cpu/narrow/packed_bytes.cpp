// Multiplies packed codes by rows that are rounded to bytes, with dot products.
//
// The depth is cut into spans of one or two chunks. A span's sum is exact in integers, and is then
// scaled and added in floats. Every kernel does that in the same order, so a row's result does not
// depend on the rows beside it.

#include "kernels/cpu/narrow/encoding.h"
#include "kernels/cpu/narrow/packed_stripes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/narrow/packed_bytes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/narrow/dot_products-inl.h"
#include "kernels/cpu/narrow/packed_stripes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

int64_t span_depth(const PackedFormat& format) {
  const bool is_even = (format.depth | format.block_size) % (2 * kChunkDepth) == 0;
  return is_even ? 2 * kChunkDepth : kChunkDepth;
}

// Rows lie in tiles of kStripeRows: their first spans come first, then their second ones, and so
// on.
template <int kDepth>
struct RoundedSpan {
  int8_t steps[kDepth];
  float scale;
  float sum;  // of the rounded values, which is what a zero point multiplies
};

template <int kDepth>
RoundedSpan<kDepth>* first_span(const PackedFormat& format, const PackedProduct& product,
                                int64_t row) {
  const int64_t in_tile = row % kStripeRows;
  return reinterpret_cast<RoundedSpan<kDepth>*>(product.workspace) +
         (row - in_tile) * (format.depth / kDepth) + in_tile;
}

// A NaN or an infinity makes the scale NaN, and so the whole row of results.
template <int kDepth>
HWY_INLINE void round_block(const float* values, int64_t count, RoundedSpan<kDepth>* span) {
  Vector largest = splat(0);
  Vector zero_if_finite = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    largest = hn::Max(largest, hn::Abs(load(values + i)));
    zero_if_finite = hn::MulAdd(load(values + i), splat(0), zero_if_finite);
  }

  // The reciprocal of anything smaller would be infinite.
  const float range = std::max(max_of_lanes(largest), 1e-36F);
  const float scale = range / 127 + sum_of_lanes(zero_if_finite);
  const Vector factor = splat(127 / range);

  for (const float* end = values + count; values != end; values += kDepth, span += kStripeRows) {
    Vector sum = splat(0);
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kDepth; i += kLanes) {
      const Vector rounded = hn::Round(hn::Mul(load(values + i), factor));
      const hn::Rebind<int8_t, Floats> bytes;
      hn::StoreU(hn::DemoteTo(bytes, hn::ConvertTo(kIntegers, rounded)), bytes, span->steps + i);
      sum = hn::Add(sum, rounded);
    }
    span->scale = scale;
    span->sum = scale * sum_of_lanes(sum);
  }
}

// A last tile of two or three rows is filled up with copies, and one of a single row goes alone.
template <int kDepth>
void round_in_spans(const PackedFormat& format, const PackedProduct& product, Range rows) {
  const int64_t end = rows.end % kStripeRows == 1 ? rows.end : round_up(rows.end, kStripeRows);
  for (int64_t row = rows.begin; row < end; ++row) {
    const float* values = product.input + std::min(row, rows.end - 1) * format.depth;
    RoundedSpan<kDepth>* spans = first_span<kDepth>(format, product, row);
    for (int64_t k = 0; k < format.depth; k += format.block_size) {
      round_block(values + k, std::min(format.block_size, format.depth - k),
                  spans + k / kDepth * kStripeRows);
    }
  }
}

// As a float, because AMD's integer broadcast takes a turn on an arithmetic unit.
HWY_INLINE Integers broadcast_word(const int8_t* bytes) {
  float word = 0;
  std::memcpy(&word, bytes, kWordBytes);
  return hn::BitCast(kIntegers, splat(word));
}

// Some stripes, which are `step` apart, by some rows. In place of stripes that the range lacks, it
// repeats the first, and does not write them.
template <int kBits, typename CodeSums, int kDepth, int kStripes, int kRows>
class RoundedTile {
 public:
  static void multiply(const PackedFormat& format, const PackedProduct& product, int64_t first_row,
                       Range stripes, int64_t step) {
    const int64_t stripe_size = format.stripe_size();
    const auto exists = [&](int index) { return index * step < stripes.size(); };
    int64_t offsets[kStripes];
    for (int i = 0; i < kStripes; ++i) {
      offsets[i] = exists(i) ? i * step * stripe_size : 0;
    }

    const HeaderReader<kBits> headers(format);
    const int64_t spans_in_block = format.block_size / kDepth;
    const Span* input = first_span<kDepth>(format, product, first_row);
    const uint32_t* words = product.weights + stripes.begin * stripe_size;
    const uint32_t* header = words;
    Vector totals[kSums];
    set_all(totals, splat(0));

    for (int64_t left = format.depth / kDepth, in_block = 0; left > 0; --left, --in_block) {
      if (in_block == 0) {
        in_block = spans_in_block;
        header = std::exchange(words, words + headers.size());
      }
      prefetch(words + kWordsAhead, offsets);

      Integers sums[kSums];
      sum_span(words, offsets, input, sums);
      add_scaled(headers, header, offsets, input, sums, totals);
      words += kSpanWords;
      input += kStripeRows;
    }

    HWY_UNROLL(8)
    for (int i = 0; i < kSums; ++i) {
      if (exists(i / kRows) && first_row + i % kRows < product.rows) {
        write_sums(format, product, first_row + i % kRows, stripes.begin + i / kRows * step,
                   totals[i]);
      }
    }
  }

 private:
  using Span = RoundedSpan<kDepth>;
  using Offsets = const int64_t (&)[kStripes];

  static constexpr int64_t kWordsAhead = 256;
  static constexpr int kSums = kStripes * kRows;
  static constexpr int kQuadsPerWord = 8 / kBits;
  static constexpr int64_t kSpanWords = kDepth * kBits / 32 * kLanes;

  static constexpr int kPartBits = std::min(kBits, CodeSums::kWidestCode);

  // Codes that fill a signed byte are lowered by 128, and their zero points with them.
  static constexpr bool kLowersCodes = CodeSums::kHasSignedCodes && kPartBits == 8;

  // A span with its header. The processor's own prefetcher stops at the end of each page.
  static HWY_INLINE void prefetch(const uint32_t* words, Offsets offsets) {
    HWY_UNROLL(4)
    for (int stripe = 0; stripe < kStripes; ++stripe) {
      HWY_UNROLL(9)
      for (int64_t word = -kLanes; word < kSpanWords; word += kFloatsPerCacheLine) {
        __builtin_prefetch(words + offsets[stripe] + word);
      }
    }
  }

  static HWY_INLINE void sum_span(const uint32_t* words, Offsets offsets, const Span* input,
                                  Integers (&sums)[kSums]) {
    sum_part(words, offsets, input, 0, sums);
    if constexpr (kPartBits < kBits) {
      Integers upper[kSums];
      sum_part(words, offsets, input, kPartBits, upper);
      HWY_UNROLL(8)
      for (int i = 0; i < kSums; ++i) {
        sums[i] = hn::Add(sums[i], upper[i]);
      }
    }
  }

  static HWY_INLINE void sum_part(const uint32_t* words, Offsets offsets, const Span* input,
                                  int shift, Integers (&sums)[kSums]) {
    const Words mask = hn::Set(kWords, 0x01010101U * ((1U << kPartBits) - 1));
    set_all(sums, hn::Zero(kIntegers));

    HWY_UNROLL(8)
    for (int quad = 0; quad < kDepth / kWordBytes; ++quad) {
      Words codes[kStripes];
      HWY_UNROLL(4)
      for (int stripe = 0; stripe < kStripes; ++stripe) {
        const Words word =
            hn::LoadU(kWords, words + offsets[stripe] + quad / kQuadsPerWord * kLanes);
        codes[stripe] =
            hn::And(hn::ShiftRightSame(word, quad % kQuadsPerWord * kBits + shift), mask);
        if constexpr (kLowersCodes) {
          codes[stripe] = hn::Xor(codes[stripe], hn::Set(kWords, 0x80808080U));
        }
      }

      HWY_UNROLL(4)
      for (int row = 0; row < kRows; ++row) {
        const Integers steps = broadcast_word(input[row].steps + quad * kWordBytes);
        HWY_UNROLL(4)
        for (int stripe = 0; stripe < kStripes; ++stripe) {
          Integers& sum = sums[stripe * kRows + row];
          sum = CodeSums::add(sum, codes[stripe], steps, quad == 0);
        }
      }
    }

    HWY_UNROLL(8)
    for (int i = 0; i < kSums; ++i) {
      sums[i] = CodeSums::finish(sums[i], shift);
    }
  }

  static HWY_INLINE void add_scaled(const HeaderReader<kBits>& headers, const uint32_t* header,
                                    Offsets offsets, const Span* input,
                                    const Integers (&sums)[kSums], Vector (&totals)[kSums]) {
    HWY_UNROLL(4)
    for (int stripe = 0; stripe < kStripes; ++stripe) {
      const auto [scale, stored] = headers.read(header + offsets[stripe]);
      const Vector zero_point = kLowersCodes ? hn::Sub(stored, splat(128)) : stored;
      HWY_UNROLL(4)
      for (int row = 0; row < kRows; ++row) {
        const int i = stripe * kRows + row;
        const Vector sum = hn::Mul(hn::ConvertTo(kFloats, sums[i]), splat(input[row].scale));
        const Vector centred = hn::NegMulAdd(zero_point, splat(input[row].sum), sum);
        totals[i] = hn::MulAdd(scale, centred, totals[i]);
      }
    }
  }
};

template <int kBits, typename CodeSums, int kDepth>
void multiply_tiles(const PackedFormat& format, const PackedProduct& product, Range rows,
                    Range stripes) {
  // A tile's stripes lie far apart, and the next tile goes on from each. A few long streams come
  // from memory faster than one, or than many short ones.
  const auto cover = [&]<int kStripes, int kRows>(Range own_rows) {
    const int64_t step = divide_up(stripes.size(), kStripes);
    for (int64_t first = stripes.begin; first < stripes.begin + step; ++first) {
      for (int64_t row = own_rows.begin; row < own_rows.end; row += kRows) {
        RoundedTile<kBits, CodeSums, kDepth, kStripes, kRows>::multiply(format, product, row,
                                                                        {first, stripes.end}, step);
      }
    }
  };

  const int64_t split = rows.size() % kStripeRows == 1 ? rows.end - 1 : rows.end;
  cover.template operator()<2, kStripeRows>({rows.begin, split});
  cover.template operator()<kStripesTogether, 1>({split, rows.end});
}

template <int kBits>
void multiply_codes(const PackedFormat& format, const PackedProduct& product, Range rows,
                    Range stripes) {
  with_code_sums([&]<typename CodeSums>(CodeSums) HWY_ATTR {
    if (span_depth(format) > kChunkDepth) {
      multiply_tiles<kBits, CodeSums, 2 * kChunkDepth>(format, product, rows, stripes);
    } else {
      multiply_tiles<kBits, CodeSums, kChunkDepth>(format, product, rows, stripes);
    }
  });
}

}  // namespace

int64_t rounded_bytes(const PackedFormat& format, int64_t rows) {
  const int64_t spans = format.depth / span_depth(format);
  return round_up(rows, kStripeRows) * (format.depth + spans * 2 * int64_t{sizeof(float)});
}

void round_rows(const PackedFormat& format, const PackedProduct& product, Range rows) {
  if (span_depth(format) > kChunkDepth) {
    round_in_spans<2 * kChunkDepth>(format, product, rows);
  } else {
    round_in_spans<kChunkDepth>(format, product, rows);
  }
}

void multiply_rounded_rows(const PackedFormat& format, const PackedProduct& product, Range rows,
                           Range stripes) {
  const auto multiply = format.bits == 2   ? multiply_codes<2>
                        : format.bits == 4 ? multiply_codes<4>
                                           : multiply_codes<8>;
  multiply(format, product, rows, stripes);
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {

bool has_byte_products() {
  return is_native(Encoding::kByteQuads) || is_native(Encoding::kLimitedByteQuads);
}

int64_t rounded_bytes(const PackedFormat& format, int64_t rows) {
  return MINI_INFER_DISPATCH(rounded_bytes)(format, rows);
}

void round_rows(const PackedFormat& format, const PackedProduct& product, Range rows) {
  MINI_INFER_DISPATCH(round_rows)(format, product, rows);
}

void multiply_rounded_rows(const PackedFormat& format, const PackedProduct& product, Range rows,
                           Range stripes) {
  MINI_INFER_DISPATCH(multiply_rounded_rows)(format, product, rows, stripes);
}

}  // namespace mini_infer::cpu
#endif
