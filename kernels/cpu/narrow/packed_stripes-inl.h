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

struct BlockHeader {
  Vector scale;
  Vector zero_point;
};

// A copy of what the format says, which the compiler can keep in registers.
template <int kBits>
class HeaderReader {
 public:
  explicit HeaderReader(const PackedFormat& format)
      : scale_type_(format.scale_type),
        zero_points_(format.has_zero_points ? format.scales_size() : 0),
        size_(format.header_size()) {}

  int64_t size() const { return size_; }

  HWY_INLINE BlockHeader read(const uint32_t* header) const {
    return {read_scales(header),
            zero_points_ > 0 ? hn::BitCast(kFloats, hn::LoadU(kWords, header + zero_points_))
                             : splat(1 << (kBits - 1))};
  }

 private:
  HWY_INLINE Vector read_scales(const uint32_t* header) const {
    const auto widen = [&]<typename Narrow>() HWY_ATTR {
      const hn::Rebind<Narrow, Floats> narrow;
      return hn::PromoteTo(kFloats, hn::LoadU(narrow, reinterpret_cast<const Narrow*>(header)));
    };
    if (scale_type_ == ScaleType::kBFloat16) {
      return widen.template operator()<hwy::bfloat16_t>();
    }
    return scale_type_ == ScaleType::kFloat16 ? widen.template operator()<hwy::float16_t>()
                                              : hn::BitCast(kFloats, hn::LoadU(kWords, header));
  }

  ScaleType scale_type_;
  int64_t zero_points_;  // Their offset, or 0.
  int64_t size_;
};

// Walks down a stripe.
template <int kBits>
class StripeReader {
 public:
  static constexpr int kQuadsPerWord = 8 / kBits;

  HWY_INLINE StripeReader(const PackedFormat& format, const uint32_t* weights, int64_t stripe,
                          int64_t block)
      : next_(weights + stripe * format.stripe_size() + block * format.block_stride()),
        headers_(format) {}

  HWY_INLINE BlockHeader read_header() {
    return headers_.read(std::exchange(next_, next_ + headers_.size()));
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
  const uint32_t* next_;
  HeaderReader<kBits> headers_;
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

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
