#include "kernels/cpu/narrow/quantization.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/narrow/encoding.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/narrow/quantization.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/narrow/quantization-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {

void quantize_run(const float* from, int64_t count, const Quantization& quantization, uint8_t* to) {
  const Quantizer quantizer(quantization);
  const Vector scale = splat(quantization.scale);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector steps = hn::Div(load_up_to(from + i, count - i), scale);
    quantizer.store(quantizer.saturate(steps), to + i, count - i);
  }
}

void dequantize_run(const uint8_t* from, int64_t count, const Quantization& quantization,
                    float* to) {
  const Dequantizer dequantizer(quantization);
  for (int64_t i = 0; i < count; i += kLanes) {
    store_up_to(dequantizer.load(from + i, count - i), to + i, count - i);
  }
}

Bounds bounds_with_zero(const float* values, int64_t count) {
  Vector low = splat(0);
  Vector high = splat(0);
  auto has_nan = hn::FirstN(kFloats, 0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector value = load_up_to(values + i, count - i);
    low = hn::Min(value, low);
    high = hn::Max(value, high);
    has_nan = hn::Or(has_nan, hn::IsNaN(value));
  }
  return {-max_of_lanes(hn::Neg(low)), hn::AllFalse(kFloats, has_nan) ? max_of_lanes(high) : NAN};
}

void encode_int16(const uint8_t* from, int64_t count, const Quantization& quantization,
                  int16_t* to) {
  const hn::Rebind<uint8_t, decltype(kShorts)> bytes;
  const auto sign_flip = hn::Set(kShorts, quantization.sign_flip());
  const auto zero_point = hn::Set(kShorts, quantization.unsigned_zero_point());
  for (int64_t i = 0; i < count; i += 2 * kLanes) {
    const auto value = hn::PromoteTo(kShorts, load_lanes(bytes, from + i, count - i));
    store_lanes(hn::Sub(hn::Xor(value, sign_flip), zero_point), kShorts, to + i, count - i);
  }
}

void encode_bytes(const uint8_t* from, int64_t count, bool flips_sign, uint8_t* to) {
  const auto sign_flip = hn::Set(kBytes, flips_sign ? 0x80 : 0);
  for (int64_t i = 0; i < count; i += 4 * kLanes) {
    store_lanes(hn::Xor(load_lanes(kBytes, from + i, count - i), sign_flip), kBytes, to + i,
                count - i);
  }
}

void encode_bfloat16(const float* from, int64_t count, uint16_t* to) {
  for (int64_t i = 0; i < count; i += kLanes) {
    store_bfloat16(load_up_to(from + i, count - i), to + i, count - i);
  }
}

void look_up_run(const uint8_t* from, int64_t count, const uint8_t* table, uint8_t* to) {
  int64_t i = 0;
#if HWY_TARGET == HWY_AVX3
  // One instruction looks 64 bytes up in half of the table.
  constexpr int64_t kVectorBytes = 64;
  const auto in_half = [](__m512i bytes, const uint8_t* half) HWY_ATTR {
    asm volatile("vpermi2b %2, %1, %0"
                 : "+v"(bytes)
                 : "v"(_mm512_loadu_si512(half)), "v"(_mm512_loadu_si512(half + kVectorBytes)));
    return bytes;
  };
  for (; __builtin_cpu_supports("avx512vbmi") && i + kVectorBytes <= count; i += kVectorBytes) {
    const __m512i bytes = _mm512_loadu_si512(from + i);
    _mm512_storeu_si512(to + i,
                        _mm512_mask_blend_epi8(_mm512_movepi8_mask(bytes), in_half(bytes, table),
                                               in_half(bytes, table + 2 * kVectorBytes)));
  }
#endif
  std::transform(from + i, from + count, to + i, [table](uint8_t x) { return table[x]; });
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {
namespace {

constexpr int64_t kElementsPerTask = 8192;

}  // namespace

void quantize(const float* from, int64_t count, const Quantization& quantization, void* to,
              const Parallel& parallel) {
  const auto run = MINI_INFER_DISPATCH(quantize_run);
  parallel.for_ranges(count, kElementsPerTask, [&](int64_t begin, int64_t end) {
    run(from + begin, end - begin, quantization, static_cast<uint8_t*>(to) + begin);
  });
}

void dequantize(const void* from, int64_t count, const Quantization& quantization, float* to,
                const Parallel& parallel) {
  const auto run = MINI_INFER_DISPATCH(dequantize_run);
  parallel.for_ranges(count, kElementsPerTask, [&](int64_t begin, int64_t end) {
    run(static_cast<const uint8_t*>(from) + begin, end - begin, quantization, to + begin);
  });
}

void look_up(const uint8_t* from, int64_t count, const uint8_t* table, uint8_t* to,
             const Parallel& parallel) {
  parallel.for_ranges(count, kElementsPerTask, [=](int64_t begin, int64_t end) {
    MINI_INFER_DISPATCH(look_up_run)(from + begin, end - begin, table, to + begin);
  });
}

// No code stands for NaN, so one among the values shows in the scale.
Quantization fit_quantization(const float* values, int64_t count, const Parallel& parallel) {
  std::mutex mutex;
  Bounds all{0, 0};
  parallel.for_ranges(count, 4 * kElementsPerTask, [&](int64_t begin, int64_t end) {
    const Bounds part = MINI_INFER_DISPATCH(bounds_with_zero)(values + begin, end - begin);
    const std::scoped_lock lock(mutex);
    all = {std::min(all.low, part.low),
           std::isnan(part.high) ? part.high : std::max(all.high, part.high)};
  });

  const float scale = all.high == all.low ? 1 : (all.high - all.low) / 255;
  const float zero_point = std::nearbyint(std::fmin(std::fmax(-all.low / scale, 0.0F), 255.0F));
  return {scale, static_cast<int32_t>(zero_point)};
}

void encode(Encoding encoding, const NarrowInput& input, Range elements, std::byte* to) {
  if (encoding == Encoding::kBFloat16Pairs) {
    const float* from = static_cast<const float*>(input.data) + elements.begin;
    MINI_INFER_DISPATCH(encode_bfloat16)(from, elements.size(), reinterpret_cast<uint16_t*>(to));
    return;
  }
  const uint8_t* from = static_cast<const uint8_t*>(input.data) + elements.begin;
  if (encoding == Encoding::kInt16Pairs) {
    const auto run = MINI_INFER_DISPATCH(encode_int16);
    run(from, elements.size(), *input.quantization, reinterpret_cast<int16_t*>(to));
  } else {
    const bool flips_sign = input.quantization->is_signed != has_signed_inputs(encoding);
    const auto run = MINI_INFER_DISPATCH(encode_bytes);
    run(from, elements.size(), flips_sign, reinterpret_cast<uint8_t*>(to));
  }
}

}  // namespace mini_infer::cpu
#endif
