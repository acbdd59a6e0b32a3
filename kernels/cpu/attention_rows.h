// The steps of attention that work on a few queries.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/packing.h"

namespace mini_infer::cpu {

// The most queries that score_keys and mix_values take.
inline constexpr int kRowsTogether = 4;

// scores[q * score_stride + i] = scale * the product of query q and row i of the keys.
void score_keys(std::span<const float* const> queries, const MatrixView& keys, float scale,
                float* scores, int64_t score_stride);

// Writes the number wherever the condition holds, and returns how often it does.
int64_t fill_where(const bool* condition, int64_t count, float number, float* row);

struct ScoreTerms {
  const float* mask = nullptr;
  int64_t mask_stride = 0;  // 0 or 1
  float soft_cap = 0;
  const float* sink = nullptr;
};

// Replaces scores with exp(score + mask - max) and returns their sum, the sink's part included. It
// may write up to a vector after the last.
float exponentiate_scores(float* scores, int64_t count, const ScoreTerms& terms);

// output += weights * values, where the output is dense.
void mix_values(const MatrixView& weights, const MatrixView& values, float* output);

void scale_row(float* row, int64_t count, float factor);

}  // namespace mini_infer::cpu
