// Which instructions the kernels may use, as the processor and the user allow.
#pragma once

#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace mini_infer::cpu {

// The baseline is SSSE3 on x86 and NEON on Arm.
enum class InstructionSet { kBaseline, kAvx2, kAvx512, kDotProduct };

constexpr std::string_view name_of(InstructionSet set) {
  constexpr std::string_view kNames[] = {"baseline", "avx2", "avx512", "dotprod"};
  return kNames[static_cast<int>(set)];
}

// Each of an architecture's sets includes those before it.
#if defined(__x86_64__)

inline constexpr std::array kInstructionSets = {InstructionSet::kBaseline, InstructionSet::kAvx2,
                                                InstructionSet::kAvx512};
inline constexpr const char* kInstructionSetNames = "baseline, avx2 or avx512";

inline InstructionSet best_instruction_set() {
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    const bool avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512bw");
    return avx512 ? InstructionSet::kAvx512 : InstructionSet::kAvx2;
  }
  return InstructionSet::kBaseline;
}

#elif defined(__aarch64__)

inline constexpr std::array kInstructionSets = {InstructionSet::kBaseline,
                                                InstructionSet::kDotProduct};
inline constexpr const char* kInstructionSetNames = "baseline or dotprod";

inline InstructionSet best_instruction_set() {
  const bool has_dot_product = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  return has_dot_product ? InstructionSet::kDotProduct : InstructionSet::kBaseline;
}

#else
#error "The CPU kernels are written for x86-64 and aarch64"
#endif

// The best one, capped by the environment variable MINI_INFER_CPU_ISA.
inline InstructionSet default_instruction_set() {
  const char* cap = std::getenv("MINI_INFER_CPU_ISA");
  if (cap == nullptr || *cap == '\0') {
    return best_instruction_set();
  }
  for (const InstructionSet set : kInstructionSets) {
    if (name_of(set) == cap) {
      return std::min(set, best_instruction_set());
    }
  }
  std::fprintf(stderr, "MINI_INFER_CPU_ISA=%s is ignored: use %s\n", cap, kInstructionSetNames);
  return best_instruction_set();
}

// Set as the pack loads. A static in a function would hang a child that is forked during its first
// use.
inline InstructionSet instruction_set_in_use = default_instruction_set();

// The one in use. Only tests assign to it: packed weights are not valid across a change.
inline InstructionSet& active_instruction_set() {
  return instruction_set_in_use;
}

}  // namespace mini_infer::cpu
