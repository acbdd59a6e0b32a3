// Preparing a table of features. A setting has a value for each column, or one for all.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>

namespace mini_infer::cpu {

// y = (x - offset) * scale
template <class Real>
void scale_row(std::span<const Real> x, std::span<const float> offsets,
               std::span<const float> scales, float* y) {
  const size_t offset_step = offsets.size() > 1 ? 1 : 0;
  const size_t scale_step = scales.size() > 1 ? 1 : 0;
  for (size_t i = 0; i < x.size(); ++i) {
    y[i] = static_cast<float>((x[i] - offsets[i * offset_step]) * scales[i * scale_step]);
  }
}

// Replaces each element that is `missing`, which may be a NaN.
template <class T, class Setting>
void impute_row(std::span<const T> x, Setting missing, std::span<const Setting> replacements,
                T* y) {
  const size_t step = replacements.size() == x.size() ? 1 : 0;
  for (size_t i = 0; i < x.size(); ++i) {
    const bool is_missing = std::isnan(missing) ? std::isnan(x[i]) : x[i] == missing;
    y[i] = is_missing ? static_cast<T>(replacements[i * step]) : x[i];
  }
}

// kMax is the highest element, and not the largest in size.
enum class FeatureNorm { kMax, kL1, kL2 };

// A row whose norm is zero stays as it is.
void normalize_row(FeatureNorm kind, std::span<const float> x, float* y);

}  // namespace mini_infer::cpu
