#include "kernels/cpu/ml/features.h"

#include <algorithm>
#include <limits>

namespace mini_infer::cpu {
namespace {

float norm_of(FeatureNorm kind, std::span<const float> x) {
  if (kind == FeatureNorm::kMax) {
    float highest = std::numeric_limits<float>::lowest();
    for (const float element : x) {
      highest = std::max(highest, element);
    }
    return highest;
  }

  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (size_t i = 0; i < x.size(); ++i) {
    sum += kind == FeatureNorm::kL1 ? std::abs(x[i]) : double{x[i]} * x[i];
  }
  return static_cast<float>(kind == FeatureNorm::kL1 ? sum : std::sqrt(sum));
}

}  // namespace

void normalize_row(FeatureNorm kind, std::span<const float> x, float* y) {
  const float norm = norm_of(kind, x);
  const float divisor = norm != 0 ? norm : 1;
#pragma omp simd
  for (size_t i = 0; i < x.size(); ++i) {
    y[i] = x[i] / divisor;
  }
}

}  // namespace mini_infer::cpu
