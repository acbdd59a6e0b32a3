// The vector type of the current Highway target, and access to parts of one.
// Like every -inl.h file it is included once for each target, after <hwy/foreach_target.h>.
#if defined(MINI_INFER_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MINI_INFER_VECTOR_INL_H
#undef MINI_INFER_VECTOR_INL_H
#else
#define MINI_INFER_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>

#include "kernels/cpu/dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr int64_t kLanes = HWY_LANES(float);

// A panel's width. A tile's sums then take three quarters of the registers: 24 of 32, or 12 of 16.
inline constexpr int kPanelVectors = (HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64) ? 4 : 2;

HWY_INLINE Vector splat(float value) {
  return hn::Set(kFloats, value);
}

HWY_INLINE Vector load(const float* from) {
  return hn::LoadU(kFloats, from);
}

HWY_INLINE void store(Vector value, float* to) {
  hn::StoreU(value, kFloats, to);
}

// Reads only the first `count` lanes, from 0 to kLanes. The others are zero.
HWY_INLINE Vector load_first(const float* from, int64_t count) {
#if HWY_TARGET == HWY_AVX3 && !HWY_MEM_OPS_MIGHT_FAULT
  return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
#elif HWY_TARGET == HWY_AVX2
  // Highway's MaskedLoad would read the whole vector here.
  const auto mask = hn::VecFromMask(kFloats, hn::FirstN(kFloats, count));
  return Vector{_mm256_maskload_ps(from, _mm256_castps_si256(mask.raw))};
#else
  float lanes[kLanes] = {};
  std::memcpy(lanes, from, count * sizeof(float));
  return load(lanes);
#endif
}

// Writes only the first `count` lanes, from 0 to kLanes.
HWY_INLINE void store_first(Vector value, float* to, int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  float lanes[kLanes];
  store(value, lanes);
  std::memcpy(to, lanes, count * sizeof(float));
#elif HWY_TARGET == HWY_AVX2
  // AMD's masked store takes several times as long as these pieces.
  if (count == kLanes) {
    return store(value, to);
  }
  __m128 rest = _mm256_castps256_ps128(value.raw);
  if ((count & 4) != 0) {
    _mm_storeu_ps(to, rest);
    rest = _mm256_extractf128_ps(value.raw, 1);
  }
  if ((count & 2) != 0) {
    _mm_storeu_si64(to + (count & 4), _mm_castps_si128(rest));
    rest = _mm_movehl_ps(rest, rest);
  }
  if ((count & 1) != 0) {
    _mm_store_ss(to + (count & 6), rest);
  }
#else
  hn::BlendedStore(value, hn::FirstN(kFloats, count), kFloats, to);
#endif
}

// The same for a count that may exceed kLanes, as what remains of a row does.
HWY_INLINE Vector load_up_to(const float* from, int64_t count) {
  return HWY_LIKELY(count >= kLanes) ? load(from) : load_first(from, count);
}

HWY_INLINE void store_up_to(Vector value, float* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) {
    store(value, to);
  } else {
    store_first(value, to, count);
  }
}

// The same for lanes of any type.
template <typename Lanes>
HWY_INLINE auto load_lanes(Lanes lanes, const hn::TFromD<Lanes>* from, int64_t count) {
  constexpr int64_t kCount = hn::MaxLanes(Lanes());
  if (HWY_LIKELY(count >= kCount)) {
    return hn::LoadU(lanes, from);
  }
#if HWY_TARGET == HWY_AVX3 && !HWY_MEM_OPS_MIGHT_FAULT
  return hn::MaskedLoad(hn::FirstN(lanes, count), lanes, from);
#else
  hn::TFromD<Lanes> part[kCount] = {};
  std::memcpy(part, from, count * sizeof(*from));
  return hn::LoadU(lanes, part);
#endif
}

template <typename Lanes>
HWY_INLINE void store_lanes(hn::Vec<Lanes> value, Lanes lanes, hn::TFromD<Lanes>* to,
                            int64_t count) {
  constexpr int64_t kCount = hn::MaxLanes(Lanes());
  if (HWY_LIKELY(count >= kCount)) {
    return hn::StoreU(value, lanes, to);
  }
#if HWY_TARGET == HWY_AVX3 && !HWY_MEM_OPS_MIGHT_FAULT
  hn::BlendedStore(value, hn::FirstN(lanes, count), lanes, to);
#else
  hn::TFromD<Lanes> part[kCount];
  hn::StoreU(value, lanes, part);
  std::memcpy(to, part, count * sizeof(*to));
#endif
}

// After std::fill, the compiler would keep the vectors in memory.
template <typename V, int kCount>
HWY_INLINE void set_all(V (&vectors)[kCount], V value) {
  HWY_UNROLL(8)
  for (int i = 0; i < kCount; ++i) {
    vectors[i] = value;
  }
}

// sum += a * b. With the intrinsic, GCC moves the sums from register to register and spills one.
HWY_INLINE void add_product(Vector& sum, Vector a, Vector b) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  auto raw = sum.raw;  // An array whose element is itself the operand can stay in memory.
  asm("vfmadd231ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  sum.raw = raw;
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

HWY_INLINE float sum_of_lanes(Vector value) {
  return hn::GetLane(hn::SumOfLanes(kFloats, value));
}

HWY_INLINE float max_of_lanes(Vector value) {
  return hn::GetLane(hn::MaxOfLanes(kFloats, value));
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
