// Between a vector of floats and as many bytes, or as many bfloat16s.
#if defined(MINI_INFER_QUANTIZATION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MINI_INFER_QUANTIZATION_INL_H
#undef MINI_INFER_QUANTIZATION_INL_H
#else
#define MINI_INFER_QUANTIZATION_INL_H
#endif

#include <bit>
#include <cmath>

#include "kernels/cpu/narrow/quantization.h"
#include "kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {

inline constexpr hn::RebindToSigned<Floats> kIntegers;
inline constexpr hn::RebindToUnsigned<Floats> kWords;
inline constexpr hn::Repartition<int16_t, Floats> kShorts;
inline constexpr hn::Repartition<uint8_t, Floats> kBytes;
inline constexpr hn::Rebind<uint8_t, Floats> kLaneBytes;
inline constexpr hn::Rebind<uint16_t, Floats> kLaneHalves;
using Bytes = hn::Vec<hn::Repartition<uint8_t, Floats>>;
using Integers = hn::Vec<hn::RebindToSigned<Floats>>;
using Words = hn::Vec<hn::RebindToUnsigned<Floats>>;

HWY_INLINE Vector load_bfloat16(const uint16_t* from, int64_t count) {
  const Words words = hn::PromoteTo(kWords, load_lanes(kLaneHalves, from, count));
  return hn::BitCast(kFloats, hn::ShiftLeft<16>(words));
}

// Rounds half to even, where Highway's conversion would truncate.
HWY_INLINE auto round_to_bfloat16(Vector value) {
  hn::Vec<decltype(kLaneHalves)> halves;
#if HWY_TARGET == HWY_AVX3
  // Volatile, so that it is never moved to where a processor without BF16 would meet it.
  asm volatile("vcvtneps2bf16 %1, %0" : "=v"(halves.raw) : "v"(value.raw));
#else
  const Words bits = hn::BitCast(kWords, hn::IfThenElse(hn::IsNaN(value), splat(NAN), value));
  const Words is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kWords, 1));
  const Words rounded = hn::Add(bits, hn::Add(is_odd, hn::Set(kWords, 0x7FFF)));
  halves = hn::TruncateTo(kLaneHalves, hn::ShiftRight<16>(rounded));
#endif
  return halves;
}

HWY_INLINE void store_bfloat16(Vector value, uint16_t* to, int64_t count) {
  store_lanes(round_to_bfloat16(value), kLaneHalves, to, count);
}

// Its methods take a value in steps: the real one divided by the scale. It must be saturated
// before it is rounded or stored.
class Quantizer {
 public:
  HWY_INLINE explicit Quantizer(const Quantization& quantization)
      : lowest_(splat(-quantization.unsigned_zero_point())),
        highest_(splat(255 - quantization.unsigned_zero_point())),
        zero_point_(hn::Set(kWords, quantization.zero_point)),
        unsigned_zero_point_(hn::Set(kShorts, quantization.unsigned_zero_point())),
        sign_flip_(hn::Set(kBytes, quantization.sign_flip())) {}

  HWY_INLINE Vector saturate(Vector steps) const {
    return hn::Min(hn::Max(steps, lowest_), highest_);
  }

  static HWY_INLINE Vector round(Vector steps) { return hn::Sub(shifted(steps), splat(kRounder)); }

  HWY_INLINE void store(Vector steps, uint8_t* to, int64_t count) const {
    const auto words = hn::Add(hn::BitCast(kWords, shifted(steps)), zero_point_);
    store_lanes(hn::TruncateTo(kLaneBytes, words), kLaneBytes, to, count);
  }

  // Four vectors, which need not be saturated, as one of bytes.
  HWY_INLINE Bytes pack(const Vector (&steps)[4]) const {
    // The packs saturate, and a conversion that fails, as NaN's does, gives the lowest integer.
    // They work within blocks of 16 bytes, so the words are put in order afterwards.
#if HWY_TARGET == HWY_AVX3
    const auto pair = [&](Vector low, Vector high) HWY_ATTR {
      return _mm512_adds_epi16(_mm512_packs_epi32(_mm512_cvtps_epi32(hn::Min(highest_, low).raw),
                                                  _mm512_cvtps_epi32(hn::Min(highest_, high).raw)),
                               unsigned_zero_point_.raw);
    };
    const Bytes bytes{_mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
        _mm512_packus_epi16(pair(steps[0], steps[1]), pair(steps[2], steps[3])))};
    return hn::Xor(bytes, sign_flip_);
#elif HWY_TARGET == HWY_AVX2
    const auto pair = [&](Vector low, Vector high) HWY_ATTR {
      return _mm256_adds_epi16(_mm256_packs_epi32(_mm256_cvtps_epi32(hn::Min(highest_, low).raw),
                                                  _mm256_cvtps_epi32(hn::Min(highest_, high).raw)),
                               unsigned_zero_point_.raw);
    };
    const Bytes bytes{_mm256_permutevar8x32_epi32(
        _mm256_packus_epi16(pair(steps[0], steps[1]), pair(steps[2], steps[3])),
        _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))};
    return hn::Xor(bytes, sign_flip_);
#else
    uint8_t bytes[4 * kLanes];
    for (int i = 0; i < 4; ++i) {
      store(saturate(steps[i]), bytes + i * kLanes, kLanes);
    }
    return hn::LoadU(kBytes, bytes);
#endif
  }

 private:
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  static constexpr float kRounder = 12582912.0F;

  static HWY_INLINE Vector shifted(Vector steps) { return hn::Add(steps, splat(kRounder)); }

  Vector lowest_;
  Vector highest_;
  Words zero_point_;
  hn::Vec<decltype(kShorts)> unsigned_zero_point_;
  Bytes sign_flip_;
};

class Dequantizer {
 public:
  HWY_INLINE explicit Dequantizer(const Quantization& quantization)
      : flips_(hn::Set(kIntegers, std::bit_cast<int32_t>(kBase) | quantization.sign_flip())),
        zero_(splat(kBase + quantization.unsigned_zero_point())),
        scale_(splat(quantization.scale)) {}

  HWY_INLINE Vector load_steps(const uint8_t* from, int64_t count) const {
    const auto bytes = hn::PromoteTo(kIntegers, load_lanes(kLaneBytes, from, count));
    return hn::Sub(hn::BitCast(kFloats, hn::Xor(bytes, flips_)), zero_);
  }

  HWY_INLINE Vector load(const uint8_t* from, int64_t count) const {
    return hn::Mul(load_steps(from, count), scale_);
  }

 private:
  // A byte in the low bits of 2^23 is added to it, which saves a conversion.
  static constexpr float kBase = 8388608.0F;

  Integers flips_;
  Vector zero_;
  Vector scale_;
};

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
