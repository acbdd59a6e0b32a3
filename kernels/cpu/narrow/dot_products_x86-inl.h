// The dot products of AVX2, AVX-512 and VNNI. dot_products-inl.h says what each name must do.

#include <array>

#include "kernels/cpu/narrow/encoding.h"
#include "kernels/cpu/narrow/quantization-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {

HWY_ALIGN inline constexpr auto kPairsOfOnes = [] {
  std::array<int16_t, 2 * kLanes> ones{};
  ones.fill(1);
  return ones;
}();

template <Encoding kEncoding>
HWY_INLINE void add_products(Integers& sum, Integers a, Integers b) {
  if constexpr (kEncoding == Encoding::kInt16Pairs) {
    Integers products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw));
  } else if constexpr (kEncoding == Encoding::kLimitedByteQuads) {
    // No register is left for the ones.
    Integers products;
    asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw), "m"(kPairsOfOnes));
  } else if constexpr (HWY_TARGET == HWY_AVX3) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  } else {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
  }
}

struct VnniSums {
  static constexpr int kWidestCode = 8;
  static constexpr bool kHasSignedCodes = false;

  static HWY_INLINE Integers add(Integers sums, Words codes, Integers steps, bool /*is_first*/) {
    if constexpr (HWY_TARGET == HWY_AVX3) {
      asm volatile("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(codes.raw), "v"(steps.raw));
    } else {
      asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(codes.raw), "x"(steps.raw));
    }
    return sums;
  }

  static HWY_INLINE Integers finish(Integers sums, int /*shift*/) { return sums; }
};

// These sums have 16 bits, which a span of 4-bit codes cannot overflow.
struct PairSums {
  static constexpr int kWidestCode = 4;
  static constexpr bool kHasSignedCodes = false;

  static HWY_INLINE Integers add(Integers sums, Words codes, Integers steps, bool is_first) {
    Integers products;
    asm volatile("vpmaddubsw %2, %1, %0" : "=v"(products.raw) : "v"(codes.raw), "v"(steps.raw));
    if (is_first) {
      return products;
    }
    asm volatile("vpaddw %1, %0, %0" : "+v"(sums.raw) : "v"(products.raw));
    return sums;
  }

  static HWY_INLINE Integers finish(Integers sums, int shift) {
    const auto factors =
        hn::Set(hn::Repartition<int16_t, Floats>(), static_cast<int16_t>(1 << shift));
    asm volatile("vpmaddwd %1, %0, %0" : "+v"(sums.raw) : "vm"(factors.raw));
    return sums;
  }
};

template <typename Body>
HWY_INLINE void with_code_sums(Body body) {
  if (is_native(Encoding::kByteQuads)) {
    body(VnniSums());
  } else {
    body(PairSums());
  }
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
