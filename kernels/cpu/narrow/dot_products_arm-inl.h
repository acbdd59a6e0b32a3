// Arm's dot product of signed bytes, SDOT. dot_products-inl.h says what each name must do.

#include "kernels/cpu/narrow/dot_products_portable-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {

// The assembler must be told of an instruction that the compiler's flags leave out.
#if defined(__ARM_FEATURE_DOTPROD)
#define MINI_INFER_SDOT "sdot %0.4s, %1.16b, %2.16b"
#else
#define MINI_INFER_SDOT ".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
#endif

template <Encoding kEncoding>
HWY_INLINE void add_products(Integers& sum, Integers a, Integers b) {
  if constexpr (kEncoding == Encoding::kByteQuads) {
    asm(MINI_INFER_SDOT : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
  } else {
    sum = add_products_portably<kEncoding>(sum, a, b);
  }
}

struct SdotSums {
  static constexpr int kWidestCode = 8;
  static constexpr bool kHasSignedCodes = true;

  static HWY_INLINE Integers add(Integers sums, Words codes, Integers steps, bool /*is_first*/) {
    asm volatile(MINI_INFER_SDOT : "+w"(sums.raw) : "w"(codes.raw), "w"(steps.raw));
    return sums;
  }

  static HWY_INLINE Integers finish(Integers sums, int /*shift*/) { return sums; }
};

#undef MINI_INFER_SDOT

template <typename Body>
HWY_INLINE void with_code_sums(Body body) {
  body(SdotSums());
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
