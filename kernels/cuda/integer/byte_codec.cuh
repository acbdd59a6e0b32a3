#pragma once

#include "kernels/cuda/device/activation.cuh"
#include "kernels/cuda/integer/layer.h"

// A lane finishes runs of neighbouring channels, which go from registers straight to memory.
namespace mini_infer::cuda::integer {

constexpr int kGroupFilters = IntegerPacking::kGroupFilters;
constexpr int kLaneFilters = IntegerPacking::kLaneFilters;

using Values = Vector<float, kLaneFilters>;
using Bytes = Vector<uint8_t, kLaneFilters>;

// Where it can it converts with additions, since conversions run at an eighth of their rate.
class ByteCodec {
 public:
  explicit ByteCodec(const std::optional<Quantization>& quantization) {
    if (quantization) {
      is_used_ = true;
      scale_ = quantization->scale;
      inverse_scale_ = 1 / scale_;
      unsigned_zero_ = quantization->zero_point + (quantization->is_signed ? 128 : 0);
      sign_flip_ = quantization->is_signed ? 0x80808080 : 0;
      lowest_ = kShift - unsigned_zero_;
    }
  }

  __device__ explicit operator bool() const { return is_used_; }

  __device__ void round(Values& values) const {
    transform(values, [&](float x) { return (shifted_steps(x) - kShift) * scale_; });
  }

  // An even zero point moves no tie, so it can be added before the one instruction that rounds.
  __device__ Bytes encode(Values values) const {
    if (unsigned_zero_ % 2 == 0) {
      transform(values, [&](float x) { return fmaf(x, inverse_scale_, unsigned_zero_); });
    } else {
      transform(values, [&](float x) { return shifted_steps(x) - lowest_; });
    }

    Vector<uint32_t, kLaneFilters / 4> words;
#pragma unroll
    for (int word = 0; word < kLaneFilters / 4; ++word) {
      const float* four = &values[4 * word];
      words[word] = prepend(four[0], four[1], prepend(four[2], four[3], 0)) ^ sign_flip_;
    }
    return reinterpret_cast<const Bytes&>(words);
  }

  __device__ void add_decoded(Values& values, const uint4& bytes) const {
    const uint32_t words[] = {bytes.x, bytes.y, bytes.z, bytes.w};
    const float shifted_zero = 2 * kShift - lowest_;
#pragma unroll
    for (int lane = 0; lane < kLaneFilters; ++lane) {
      const uint32_t bits =
          __byte_perm(words[lane / 4] ^ sign_flip_, __float_as_uint(kShift), 0x7650 + lane % 4);
      values[lane] += (__uint_as_float(bits) - shifted_zero) * scale_;
    }
  }

 private:
  // Around this float, neighbours are 1 apart, and the low byte is the distance from it.
  static constexpr float kShift = 3 << 22;

  __device__ float shifted_steps(float x) const {
    return fminf(fmaxf(fmaf(x, inverse_scale_, kShift), lowest_), lowest_ + 255);
  }

  // Rounds two floats to unsigned bytes, and shifts them into the low end of a word.
  __device__ static uint32_t prepend(float low, float high, uint32_t word) {
    asm("{ .reg .s32 low, high;\n"
        "cvt.rni.s32.f32 low, %1;\n"
        "cvt.rni.s32.f32 high, %2;\n"
        "cvt.pack.sat.u8.s32.b32 %0, high, low, %0; }"
        : "+r"(word)
        : "f"(low), "f"(high));
    return word;
  }

  bool is_used_ = false;
  float scale_ = 1;
  float inverse_scale_ = 1;
  float lowest_ = 0;
  int unsigned_zero_ = 0;
  uint32_t sign_flip_ = 0;
};

}  // namespace mini_infer::cuda::integer
