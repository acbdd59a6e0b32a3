// Decodes packed weights to floats, in registers or into the cache.

#include "kernels/cpu/narrow/packed_stripes.h"
#include "kernels/cpu/packing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/narrow/packed_floats.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/narrow/packed_stripes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

// Calls use(chunk, i, weights) for each row chunk + i of a part of one stripe.
template <int kBits, bool kHasLevels, typename Use>
HWY_INLINE void decode(const PackedFormat& format, const uint32_t* weights, int64_t stripe,
                       Range depth, Use use) {
  const int64_t first_block = depth.begin / format.block_size;
  StripeReader<kBits> reader(format, weights, stripe, first_block);
  const Words mask = hn::Set(kWords, (1 << kBits) - 1);
  const float* levels = format.levels ? format.levels->data() : nullptr;

  for (int64_t k = first_block * format.block_size; k < depth.end;) {
    const auto header = reader.read_header();
    const Vector offset = hn::Neg(hn::Mul(header.scale, header.zero_point));
    const int64_t end = std::min(k + format.block_size, depth.end);

    for (; k < depth.begin; k += kChunkDepth) {
      reader.next_chunk();
    }
    for (; k < end; k += kChunkDepth, reader.next_chunk()) {
      HWY_UNROLL(16)
      for (int i = 0; i < kChunkDepth; ++i) {
        const Words shifted = hn::ShiftRightSame(reader.quad(i / 4), i % 4 * 8);
        const Integers codes = hn::BitCast(kIntegers, hn::And(shifted, mask));
        if constexpr (kHasLevels) {
          use(k, i, hn::Mul(hn::GatherIndex(kFloats, levels, codes), header.scale));
        } else {
          use(k, i, hn::MulAdd(hn::ConvertTo(kFloats, codes), header.scale, offset));
        }
      }
    }
  }
}

template <int kBits, bool kHasLevels>
struct FloatTiles {
  const PackedFormat& format;
  const PackedProduct& product;

  // A single row has several sums, or it would wait on its own.
  template <int kRows>
  void multiply(int64_t first_row, int64_t stripe) const {
    constexpr int kChains = kStripeRows / kRows;
    const int64_t depth = format.depth;
    const float* input = product.input + first_row * depth;
    Vector sums[kStripeRows];
    set_all(sums, splat(0));

    const auto add = [&](int64_t chunk, int i, Vector weights) HWY_ATTR {
      HWY_UNROLL(4)
      for (int row = 0; row < kRows; ++row) {
        add_product(sums[row * kChains + i % kChains], splat(input[row * depth + chunk + i]),
                    weights);
      }
    };
    decode<kBits, kHasLevels>(format, product.weights, stripe, {0, depth}, add);

    HWY_UNROLL(4)
    for (int row = 0; row < kRows; ++row) {
      Vector sum = sums[row * kChains];
      HWY_UNROLL(4)
      for (int chain = 1; chain < kChains; ++chain) {
        sum = hn::Add(sum, sums[row * kChains + chain]);
      }
      write_sums(format, product, first_row + row, stripe, sum);
    }
  }
};

template <int kBits, bool kHasLevels>
void multiply_rows(const PackedFormat& format, const PackedProduct& product, Range rows,
                   Range stripes) {
  const FloatTiles<kBits, kHasLevels> tiles{format, product};
  for (int64_t stripe = stripes.begin; stripe < stripes.end; ++stripe) {
    int64_t row = rows.begin;
    for (; row + kStripeRows <= rows.end; row += kStripeRows) {
      tiles.template multiply<kStripeRows>(row, stripe);
    }
    for (; row < rows.end; ++row) {
      tiles.template multiply<1>(row, stripe);
    }
  }
}

template <int kBits, bool kHasLevels>
void decode_stripe(const PackedFormat& format, const uint32_t* weights, int64_t stripe, Range depth,
                   float* to, int64_t stride) {
  const auto write = [&](int64_t /*chunk*/, int /*i*/, Vector row) HWY_ATTR {
    store(row, to);
    to += stride;
  };
  decode<kBits, kHasLevels>(format, weights, stripe, depth, write);
}

struct Decoder {
  decltype(&multiply_rows<4, false>) multiply;
  decltype(&decode_stripe<4, false>) decode;
};

template <int kBits, bool kHasLevels = false>
constexpr Decoder kDecoder{multiply_rows<kBits, kHasLevels>, decode_stripe<kBits, kHasLevels>};

Decoder decoder_of(const PackedFormat& format) {
  if (format.levels) {
    return kDecoder<4, true>;
  }
  return format.bits == 2 ? kDecoder<2> : format.bits == 4 ? kDecoder<4> : kDecoder<8>;
}

}  // namespace

void multiply_float_rows(const PackedFormat& format, const PackedProduct& product, Range rows,
                         Range stripes) {
  decoder_of(format).multiply(format, product, rows, stripes);
}

void decode_piece(const PackedFormat& format, const uint32_t* weights, Range depth, Range columns,
                  float* piece) {
  const PanelLayout layout(depth.size(), columns.size());
  for (int64_t column = 0; column < columns.size(); column += kLanes) {
    const int64_t panel = column / (kPanelVectors * kLanes);
    float* to = piece + layout.offset(panel) + (column - layout.first_column(panel));
    decoder_of(format).decode(format, weights, (columns.begin + column) / kLanes, depth, to,
                              layout.padded_columns(panel));
  }
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {

void multiply_float_rows(const PackedFormat& format, const PackedProduct& product, Range rows,
                         Range stripes) {
  MINI_INFER_DISPATCH(multiply_float_rows)(format, product, rows, stripes);
}

void decode_piece(const PackedFormat& format, const uint32_t* weights, Range depth, Range columns,
                  float* piece) {
  MINI_INFER_DISPATCH(decode_piece)(format, weights, depth, columns, piece);
}

}  // namespace mini_infer::cpu
#endif
