// The dot products of words, for a target that has no instruction for them.

#include "kernels/cpu/narrow/encoding.h"
#include "kernels/cpu/narrow/quantization-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {

HWY_INLINE Integers add_int16_products(Integers sum, Integers a, Integers b) {
  const hn::Repartition<int16_t, Floats> shorts;
  Integers odd = hn::Zero(kIntegers);
  const Integers even = hn::ReorderWidenMulAccumulate(
      kIntegers, hn::BitCast(shorts, a), hn::BitCast(shorts, b), hn::Zero(kIntegers), odd);
  return hn::Add(sum, hn::RearrangeToOddPlusEven(even, odd));
}

// The definition of each encoding's instruction on x86.
template <Encoding kEncoding>
HWY_INLINE Integers add_products_portably(Integers sum, Integers a, Integers b) {
  if constexpr (kEncoding == Encoding::kInt16Pairs) {
    return add_int16_products(sum, a, b);
  } else {
    static_assert(!has_signed_inputs(kEncoding));
    const hn::Repartition<int16_t, Floats> shorts;
    const auto high_signed = [&](Integers x) HWY_ATTR {
      return hn::BitCast(kIntegers, hn::ShiftRight<8>(hn::BitCast(shorts, x)));
    };
    const Integers low_bytes = hn::Set(kIntegers, 0x00FF00FF);
    sum = add_int16_products(sum, hn::And(a, low_bytes), high_signed(hn::ShiftLeft<8>(b)));
    return add_int16_products(sum, hn::And(hn::ShiftRight<8>(a), low_bytes), high_signed(b));
  }
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
