#pragma once

#include "kernels/cpu/basic/normalize.h"

namespace mini_infer::cpu {

// Along one axis, output[o] is the sum over t of input[indices[o][t]] * weights[o][t].
struct Resampling {
  AxisView input;
  int64_t output_length = 0;
  int64_t taps = 0;  // even
  const int64_t* indices = nullptr;
  const double* weights = nullptr;
};

void resample(const Resampling& resampling, const float* input, float* output,
              const Parallel& parallel);
void resample(const Resampling& resampling, const double* input, double* output,
              const Parallel& parallel);

}  // namespace mini_infer::cpu
