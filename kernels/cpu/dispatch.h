#pragma once

// Chooses among the copies of a function that Highway compiles, one for each instruction set.
// Highway's own choice lives in libhwy, which Debian ships only as a shared library.
//
//   #undef HWY_TARGET_INCLUDE
//   #define HWY_TARGET_INCLUDE "kernels/cpu/this_file.cpp"
//   #include <hwy/foreach_target.h>
//
//   #include "kernels/cpu/vector_math-inl.h"
//
//   HWY_BEFORE_NAMESPACE();
//   namespace mini_infer::cpu::HWY_NAMESPACE { void scale(float* x, int64_t n) { ... } }
//   HWY_AFTER_NAMESPACE();
//
//   #if HWY_ONCE
//   namespace mini_infer::cpu {
//   void scale(float* x, int64_t n) { MINI_INFER_DISPATCH(scale)(x, n); }
//   }
//   #endif

#include "kernels/cpu/instruction_set.h"

namespace mini_infer::cpu {

// A copy is null when the compiler's flags leave its instruction set out. Arm has only the first.
template <typename Function>
Function* choose_copy(Function* baseline, Function* avx2, Function* avx512) {
  const InstructionSet active = active_instruction_set();
  if (active >= InstructionSet::kAvx512 && avx512 != nullptr) {
    return avx512;
  }
  return active >= InstructionSet::kAvx2 && avx2 != nullptr ? avx2 : baseline;
}

}  // namespace mini_infer::cpu

#define MINI_INFER_DISPATCH(function)                                      \
  ::mini_infer::cpu::choose_copy<decltype(HWY_STATIC_DISPATCH(function))>( \
      &HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_AVX3(function))
