#pragma once

// Where row kernels come from. Others use find_kernel.

#include <limits>

#include "kernels/cpu/basic/elementwise.h"

namespace mini_infer::cpu {

// Portable code for every type. For float32 it is also the reference for the vectorised rows.
RowKernel plain_kernel(ElementOp op, ScalarType type);

// For float32 on the active instruction set. Null where the plain kernel has to do.
RowFunction vectorised_row(ElementOp op);

// The same, between float32 and float16.
RowFunction half_conversion_row(bool widens);

// A row kernel from a lambda without captures, which takes the elements and optionally the Row.
template <typename Out, typename A, typename B = void, typename C = void>
struct MakeKernel {
  template <typename Function>
  static RowKernel from(Function /*function*/) {
    return {run<Function>, {sizeof(Out), sizeof(A), kBytes<B>, kBytes<C>}};
  }

 private:
  template <typename T>
  static constexpr int64_t kBytes =
      sizeof(std::conditional_t<std::is_void_v<T>, char, T>) - (std::is_void_v<T> ? 1 : 0);

  template <typename Function>
  static void run(const Row& given) {
    // A copy, which the stores below cannot change.
    const Row row = given;
    const auto* a = static_cast<const A*>(row.inputs[0]);
    [[maybe_unused]] const auto* b = static_cast<const B*>(row.inputs[1]);
    [[maybe_unused]] const auto* c = static_cast<const C*>(row.inputs[2]);
    auto* output = static_cast<Out*>(row.output);
    const Function function;

#pragma omp simd
    for (int64_t i = 0; i < row.count; ++i) {
      if constexpr (!std::is_void_v<C>) {
        output[i] = static_cast<Out>(function(a[i], b[i], c[i]));
      } else if constexpr (!std::is_void_v<B>) {
        output[i] = static_cast<Out>(function(a[i], b[i]));
      } else if constexpr (std::is_invocable_v<Function, A>) {
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number here.
        output[i] = static_cast<Out>(function(a[i]));
      } else {
        output[i] = static_cast<Out>(function(a[i], row));
      }
    }
  }
};

// C++ leaves the conversion undefined where the value does not fit. This wraps around within
// int64_t's range, as NumPy does, and beyond it gives the lowest int64_t.
template <typename Integer, typename Real>
Integer to_integer(Real x) {
  if constexpr (std::is_same_v<Integer, uint64_t>) {
    if (x >= 0 && x < Real(0x1p64)) {
      return static_cast<uint64_t>(x);
    }
  }
  const bool fits = x >= Real(-0x1p63) && x < Real(0x1p63);
  return static_cast<Integer>(fits ? static_cast<int64_t>(x) : std::numeric_limits<int64_t>::min());
}

}  // namespace mini_infer::cpu
