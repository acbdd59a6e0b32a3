#pragma once

#include "kernels/cpu/basic/normalize.h"
#include "kernels/cpu/basic/scalar_type.h"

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

// Stores the nearest integers that the type has, since a cubic curve overshoots. Overwrites
// `values`.
void round_into(double* values, int64_t count, ScalarType type, void* output,
                const Parallel& parallel);

}  // namespace mini_infer::cpu
