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

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace mini_infer::cpu {

// Each includes those before it. The baseline is SSSE3 on x86 and NEON on Arm.
enum class InstructionSet { kBaseline, kAvx2, kAvx512 };

constexpr std::string_view name_of(InstructionSet set) {
  constexpr std::string_view kNames[] = {"baseline", "avx2", "avx512"};
  return kNames[static_cast<int>(set)];
}

inline InstructionSet best_instruction_set() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    const bool avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512bw");
    return avx512 ? InstructionSet::kAvx512 : InstructionSet::kAvx2;
  }
#endif
  return InstructionSet::kBaseline;
}

// The best one, capped by the environment variable MINI_INFER_CPU_ISA.
inline InstructionSet default_instruction_set() {
  const char* cap = std::getenv("MINI_INFER_CPU_ISA");
  if (cap == nullptr || *cap == '\0') {
    return best_instruction_set();
  }
  for (auto set : {InstructionSet::kBaseline, InstructionSet::kAvx2, InstructionSet::kAvx512}) {
    if (name_of(set) == cap) {
      return std::min(set, best_instruction_set());
    }
  }
  std::fprintf(stderr, "MINI_INFER_CPU_ISA=%s is ignored: use baseline, avx2 or avx512\n", cap);
  return best_instruction_set();
}

// Set as the pack loads. A static in a function would hang a child that is forked during its first
// use.
inline InstructionSet instruction_set_in_use = default_instruction_set();

// The one in use. Only tests assign to it: packed weights are not valid across a change.
inline InstructionSet& active_instruction_set() {
  return instruction_set_in_use;
}

// A copy is null when the compiler's flags leave its instruction set out.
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
