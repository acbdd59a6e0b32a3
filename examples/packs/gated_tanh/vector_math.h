// A fusion must beat five vectorised steps, and a loop that calls std::tanh does not. These are
// written so that the compiler can vectorise them.
#pragma once

#include <algorithm>
#include <cmath>

#include "mini_infer/sdk.h"

#if defined(__x86_64__) && !defined(__clang__)
#define FOR_EACH_VECTOR_WIDTH [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define FOR_EACH_VECTOR_WIDTH
#endif

// e^x, for x clamped to [-87, 87]: 2^n times a Taylor series of the remainder.
[[gnu::always_inline]] inline float vector_exp(float x) {
  constexpr float kLog2OfE = 1.44269504F;
  constexpr float kLnOf2 = 0.693147181F;
  constexpr float kRounder =
      0x1.8p23F;  // Added to a number, it leaves its integer in the low bits.

  // With std::clamp, GCC also computes the clamped result of every element, in slow denormals.
  x = std::copysign(std::min(std::abs(x), 87.0F), x);
  const float rounded = x * kLog2OfE + kRounder;
  const float r = x - (rounded - kRounder) * kLnOf2;

  float series = 1.0F / 720;
  for (const float coefficient : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = series * r + coefficient;
  }

  uint32_t bits = 0;
  float power = 0;
  std::memcpy(&bits, &rounded, sizeof(bits));
  bits = (bits + 127) << 23;
  std::memcpy(&power, &bits, sizeof(power));
  return series * power;
}

[[gnu::always_inline]] inline float vector_sigmoid(float x) {
  return 1 / (1 + vector_exp(-x));
}

// Near zero, where the subtraction would cancel, the series takes over.
[[gnu::always_inline]] inline float vector_tanh(float x) {
  const float square = x * x;
  const float series = x * (1 + square * (square * (2.0F / 15) - 1.0F / 3));
  const float ratio = 2 * vector_sigmoid(2 * x) - 1;
  return square < 0.02F ? series : ratio;
}

template <class Body>
FOR_EACH_VECTOR_WIDTH [[gnu::flatten]] void vector_loop(int64_t begin, int64_t end, Body body) {
  for (int64_t i = begin; i < end; ++i) {
    body(i);
  }
}

// Calls body(i) for each i below size, on the host's threads.
template <class Body>
void vector_for(const mini_infer::sdk::Call& call, int64_t size, const Body& body) {
  constexpr int64_t kBlock = 16384;

  call.parallel_for((size + kBlock - 1) / kBlock, [&](int64_t block, int /*worker*/) {
    vector_loop(block * kBlock, std::min(size, (block + 1) * kBlock), body);
  });
}
