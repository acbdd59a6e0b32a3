// What a classic model does to a row of raw scores. The odd cases are as in ONNX Runtime.
#pragma once

#include <span>

namespace mini_infer::cpu {

// In ONNX's order.
enum class ScoreTransform { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

float logistic(float score);

// Only kProbit changes a score that stands alone.
template <class Real>
void transform_scores(ScoreTransform transform, std::span<Real> scores);

// The score of a binary model's first class, given that of its second.
enum class Opposite { kNegative, kComplement };

void write_both_scores(ScoreTransform transform, Opposite opposite, float second, float* scores);

}  // namespace mini_infer::cpu
