// What the kernels on floats and on rounded rows share.
#if defined(MINI_INFER_PACKED_STRIPES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MINI_INFER_PACKED_STRIPES_INL_H
#undef MINI_INFER_PACKED_STRIPES_INL_H
#else
#define MINI_INFER_PACKED_STRIPES_INL_H
#endif

#include <utility>

#include "kernels/cpu/narrow/packed_stripes.h"
#include "kernels/cpu/narrow/quantization-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {

// Walks down a stripe.
template <int kBits>
class StripeReader {
 public:
  static constexpr int kQuadsPerWord = 8 / kBits;

  HWY_INLINE StripeReader(const PackedFormat& format, const uint32_t* weights, int64_t stripe,
                          int64_t block = 0)
      : next_(weights + stripe * format.stripe_size() + block * format.block_stride()),
        has_zero_points_(format.has_zero_points) {}

  struct Header {
    Vector scale;
    Vector zero_point;
  };

  HWY_INLINE Header read_header() {
    const Vector scale = hn::BitCast(kFloats, read_vector());
    return {scale,
            has_zero_points_ ? hn::BitCast(kFloats, read_vector()) : splat(1 << (kBits - 1))};
  }

  // One of the chunk's four quads, in the low bits of each byte. The other bits are not cleared.
  HWY_INLINE Words quad(int index) const {
    const Words word = hn::LoadU(kWords, next_ + index / kQuadsPerWord * kLanes);
    return hn::ShiftRightSame(word, index % kQuadsPerWord * kBits);
  }

  // The processor's own prefetcher stops at the end of each page.
  HWY_INLINE void next_chunk() {
    constexpr int64_t kAhead = 512;
    constexpr int64_t kChunkWords = kBits / 2 * kLanes;
    for (int64_t word = 0; word < kChunkWords; word += kFloatsPerCacheLine) {
      __builtin_prefetch(next_ + kAhead + word);
    }
    next_ += kChunkWords;
  }

 private:
  HWY_INLINE Words read_vector() { return hn::LoadU(kWords, std::exchange(next_, next_ + kLanes)); }

  const uint32_t* next_;
  bool has_zero_points_;
};

HWY_INLINE void write_sums(const PackedFormat& format, const PackedProduct& product, int64_t row,
                           int64_t stripe, Vector sums) {
  const int64_t column = stripe * kLanes;
  const int64_t count = format.columns - column;
  if (product.bias != nullptr) {
    sums = hn::Add(sums, load_up_to(product.bias + column, count));
  }
  store_up_to(sums, product.output + row * format.columns + column, count);
}

// Covers the rows with tiles of kStripeRows, and then of one.
template <typename Tiles>
HWY_INLINE void for_each_tile(const Tiles& tiles, Range rows, Range stripes) {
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

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
