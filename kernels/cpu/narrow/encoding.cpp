#include "kernels/cpu/narrow/encoding.h"

#include "kernels/cpu/instruction_set.h"
#include "kernels/cpu/narrow/matrix_unit.h"

namespace mini_infer::cpu {

#if defined(__x86_64__)

bool is_native(Encoding encoding) {
  if (is_tiled(encoding)) {
    return has_matrix_unit();
  }
  const InstructionSet active = active_instruction_set();
  if (encoding == Encoding::kByteQuads) {
    return active == InstructionSet::kAvx512
               ? __builtin_cpu_supports("avx512vnni")
               : active == InstructionSet::kAvx2 && __builtin_cpu_supports("avxvnni");
  }
  if (encoding == Encoding::kLimitedByteQuads) {
    return active >= InstructionSet::kAvx2;
  }
  if (encoding == Encoding::kBFloat16Pairs) {
    return active == InstructionSet::kAvx512 && __builtin_cpu_supports("avx512bf16");
  }
  return encoding == Encoding::kInt16Pairs;
}

bool pairs_outrun_floats() {
  return __builtin_cpu_is("amd");
}

#else

bool is_native(Encoding encoding) {
  if (is_tiled(encoding)) {
    return has_matrix_unit();
  }
  if (encoding == Encoding::kByteQuads) {
    return active_instruction_set() == InstructionSet::kDotProduct;
  }
  return encoding == Encoding::kInt16Pairs;
}

bool pairs_outrun_floats() {
  return false;
}

#endif

}  // namespace mini_infer::cpu
