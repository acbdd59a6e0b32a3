// Between a vector of floats and as many bytes.
#if defined(MINI_INFER_QUANTIZATION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MINI_INFER_QUANTIZATION_INL_H
#undef MINI_INFER_QUANTIZATION_INL_H
#else
#define MINI_INFER_QUANTIZATION_INL_H
#endif

#include "kernels/cpu/narrow/quantization.h"
#include "kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {

inline constexpr hn::RebindToSigned<Floats> kIntegers;
inline constexpr hn::RebindToUnsigned<Floats> kWords;
inline constexpr hn::Rebind<uint8_t, Floats> kLaneBytes;
using Integers = hn::Vec<hn::RebindToSigned<Floats>>;
using Words = hn::Vec<hn::RebindToUnsigned<Floats>>;

// Its methods take a value in steps: the real one divided by the scale.
class Quantizer {
 public:
  HWY_INLINE explicit Quantizer(const Quantization& quantization)
      : lowest_(splat(-quantization.unsigned_zero_point())),
        highest_(splat(255 - quantization.unsigned_zero_point())),
        zero_point_(hn::Set(kWords, quantization.zero_point)) {}

  HWY_INLINE Vector round(Vector steps) const { return hn::Sub(shifted(steps), splat(kRounder)); }

  HWY_INLINE void store(Vector steps, uint8_t* to, int64_t count) const {
    const auto words = hn::Add(hn::BitCast(kWords, shifted(steps)), zero_point_);
    store_lanes(hn::TruncateTo(kLaneBytes, words), kLaneBytes, to, count);
  }

 private:
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  static constexpr float kRounder = 12582912.0F;

  HWY_INLINE Vector shifted(Vector steps) const {
    return hn::Add(hn::Min(hn::Max(steps, lowest_), highest_), splat(kRounder));
  }

  Vector lowest_;
  Vector highest_;
  Words zero_point_;
};

class Dequantizer {
 public:
  HWY_INLINE explicit Dequantizer(const Quantization& quantization)
      : sign_flip_(hn::Set(kIntegers, quantization.sign_flip())),
        zero_point_(hn::Set(kIntegers, quantization.unsigned_zero_point())),
        scale_(splat(quantization.scale)) {}

  HWY_INLINE Vector load(const uint8_t* from, int64_t count) const {
    const auto bytes = hn::PromoteTo(kIntegers, load_lanes(kLaneBytes, from, count));
    const auto steps = hn::Sub(hn::Xor(bytes, sign_flip_), zero_point_);
    return hn::Mul(hn::ConvertTo(kFloats, steps), scale_);
  }

 private:
  Integers sign_flip_;
  Integers zero_point_;
  Vector scale_;
};

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
