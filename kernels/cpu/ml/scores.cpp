#include "kernels/cpu/ml/scores.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace mini_infer::cpu {
namespace {

// With Winitzki's approximation of the inverse of erf, which ONNX Runtime's answers come from.
float probit(float probability) {
  constexpr float kA = 0.147F;

  const float x = 2 * probability - 1;
  const float logarithm = std::log((1 - x) * (1 + x));
  const float middle = 2 / (std::numbers::pi_v<float> * kA) + logarithm / 2;
  return std::copysign(std::sqrt(2 * (std::sqrt(middle * middle - logarithm / kA) - middle)), x);
}

// With `keeps_zeros`, a score that is all but zero takes no part.
template <class Real>
void softmax(std::span<Real> scores, bool keeps_zeros) {
  constexpr Real kNearZero = 1e-7F;

  const Real highest = std::ranges::max(scores);
  Real sum = 0;
  for (Real& score : scores) {
    score = keeps_zeros && std::abs(score) <= kNearZero ? 0 : std::exp(score - highest);
    sum += score;
  }
  for (Real& score : scores) {
    score /= sum;
  }
}

}  // namespace

float logistic(float score) {
  return 1 / (1 + std::exp(-score));
}

template <class Real>
void transform_scores(ScoreTransform transform, std::span<Real> scores) {
  using enum ScoreTransform;

  if (transform == kProbit) {
    std::ranges::transform(scores, scores.begin(), probit);
  } else if (transform == kLogistic && scores.size() > 1) {
    std::ranges::transform(scores, scores.begin(), logistic);
  } else if (transform != kNone && scores.size() > 1) {
    softmax(scores, transform == kSoftmaxZero);
  }
}

template void transform_scores(ScoreTransform, std::span<float>);
template void transform_scores(ScoreTransform, std::span<double>);

void write_both_scores(ScoreTransform transform, Opposite opposite, float second, float* scores) {
  using enum ScoreTransform;

  const bool negates =
      transform == kLogistic || (opposite == Opposite::kNegative && transform != kProbit);
  scores[0] = negates ? -second : 1 - second;
  scores[1] = second;
  if (transform == kLogistic || transform == kProbit) {
    transform_scores(transform, std::span(scores, 2));
  }
}

}  // namespace mini_infer::cpu
