#pragma once

// Kernels on whole rows, which are vectorised for float32. An output may be one of the inputs.

#include <cstdint>

#include "kernels/cpu/parallel.h"

namespace mini_infer::cpu {

// A dense tensor seen as [outer][length][inner], and worked on along the middle axis.
struct AxisView {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

// output = (x - mean) / sqrt(variance + epsilon) * scale + bias for each row x of input + residual.
template <typename T>
struct RowNorm {
  int64_t rows = 0;
  int64_t length = 0;
  float epsilon = 0;
  bool centered = true;  // without it the mean is taken as zero, as in RMS normalisation

  const T* input = nullptr;
  T* output = nullptr;

  // The rest are optional.
  const T* residual = nullptr;
  const T* scale = nullptr;
  const T* bias = nullptr;
  T* sum = nullptr;  // receives input + residual
  T* means = nullptr;
  T* inverse_deviations = nullptr;

  // By default scale and bias have an element for each column. In group normalisation they have one
  // for each of `channels` runs of `channel_length` elements, which then repeat down the rows.
  int64_t channels = 0;
  int64_t channel_length = 0;
};

void normalize_rows(const RowNorm<float>& norm, const Parallel& parallel);
void normalize_rows(const RowNorm<double>& norm, const Parallel& parallel);  // takes no residual

void softmax(const AxisView& view, bool logarithm, const float* input, float* output,
             const Parallel& parallel);
void softmax(const AxisView& view, bool logarithm, const double* input, double* output,
             const Parallel& parallel);

// Of one or more values. The last two pass NaN on.
float sum_of(const float* values, int64_t count);
float max_of(const float* values, int64_t count);
float min_of(const float* values, int64_t count);

}  // namespace mini_infer::cpu
