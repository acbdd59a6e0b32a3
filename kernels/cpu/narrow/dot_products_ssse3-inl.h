// x86's baseline, which has no use for products of bytes. It runs them only for the tests.

#include "kernels/cpu/narrow/dot_products_portable-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {

template <Encoding kEncoding>
HWY_INLINE void add_products(Integers& sum, Integers a, Integers b) {
  sum = add_products_portably<kEncoding>(sum, a, b);
}

template <typename Body>
HWY_INLINE void with_code_sums(Body /*body*/) {
  std::abort();  // has_byte_products is false here.
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
