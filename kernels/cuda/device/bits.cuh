#pragma once

namespace mini_infer::cuda {

// The exponent of the least power of two that is at least the number, which is positive.
__device__ inline int ceil_log2(int number) {
  return 32 - __clz(number - 1);
}

}  // namespace mini_infer::cuda
