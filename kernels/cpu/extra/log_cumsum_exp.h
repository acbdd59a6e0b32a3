#pragma once

#include "kernels/cpu/basic/normalize.h"

namespace mini_infer::cpu {

template <typename T>
void log_cumsum_exp(const AxisView& view, const T* input, T* output, const Parallel& parallel);

}  // namespace mini_infer::cpu
