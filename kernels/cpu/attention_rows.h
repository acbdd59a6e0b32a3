// The steps of attention that work on one query.
#pragma once

#include <cstdint>

#include "kernels/cpu/packing.h"

namespace mini_infer::cpu {

// scores[i] = scale * the product of the query and row i of the keys.
void score_keys(const float* query, const MatrixView& keys, float scale, float* scores);

struct ScoreTerms {
  const float* mask = nullptr;
  int64_t mask_stride = 0;  // 0 or 1
  float soft_cap = 0;
  const float* sink = nullptr;
};

// Replaces scores with exp(score + mask - max) and returns their sum, the sink's part included. It
// may write up to a vector after the last.
float exponentiate_scores(float* scores, int64_t count, const ScoreTerms& terms);

// output = the sum of weights[i] * row i of the values.
void mix_values(const float* weights, const MatrixView& values, float* output);

void scale_row(float* row, int64_t count, float factor);

}  // namespace mini_infer::cpu
