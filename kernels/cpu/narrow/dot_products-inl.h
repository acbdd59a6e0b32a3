// The current target's instructions for products of bytes. Each target has these two:
//
//   add_products<kEncoding>(sum, a, b)  adds the products of each word of a and b to its sum.
//   with_code_sums(body)                calls body(CodeSums()) with the processor's best way to
//                                       multiply packed codes by signed bytes, the steps.
//
// A CodeSums has:
//
//   kWidestCode                         in bits. A wider code goes in two halves.
//   kHasSignedCodes                     whether it reads the top bit of a code's byte as a sign.
//   add(sums, codes, steps, is_first)   adds one quad's products to sums that start at zero.
//   finish(sums, shift)                 makes int32s of them, for a half that lay `shift` bits up.
//
// They are in assembly, which keeps the sums in their registers and needs no Highway target for
// each extension. That of a CodeSums is volatile so that the compiler keeps the sums interleaved:
// one after another, each would wait on itself.
#if defined(MINI_INFER_DOT_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MINI_INFER_DOT_PRODUCTS_INL_H
#undef MINI_INFER_DOT_PRODUCTS_INL_H
#else
#define MINI_INFER_DOT_PRODUCTS_INL_H
#endif

#include <hwy/highway.h>

// These have no guards of their own, since a guard like the one above must see every target.
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
#include "kernels/cpu/narrow/dot_products_x86-inl.h"
#elif HWY_ARCH_ARM_A64
#include "kernels/cpu/narrow/dot_products_arm-inl.h"
#else
#include "kernels/cpu/narrow/dot_products_ssse3-inl.h"
#endif

#endif
