// The two cuts each become a least weight, so the whole vocabulary is never sorted.

#include "kernels/cpu/sampling.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "kernels/cpu/attention_rows.h"
#include "kernels/cpu/sizes.h"

namespace mini_infer::cpu {
namespace {

using Weights = std::span<const float>;

void adjust(Weights logits, const Sampling& sampling, std::span<float> scores) {
  const auto exists = [&](int32_t token) { return token >= 0 && token < std::ssize(logits); };
  const auto penalty = static_cast<float>(sampling.penalty);

  std::ranges::copy(logits, scores.begin());
  for (const int32_t token : sampling.penalised) {
    if (exists(token)) {
      scores[token] = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
    }
  }
  for (const int32_t token : sampling.banned) {
    if (exists(token)) {
      scores[token] = -INFINITY;
    }
  }
}

int64_t find_likeliest(Weights scores) {
  int64_t best = -1;
  float highest = -INFINITY;
  for (int64_t token = 0; token < std::ssize(scores); ++token) {
    if (!(scores[token] <= highest)) [[unlikely]] {
      if (!std::isfinite(scores[token])) {
        return -1;
      }
      best = token;
      highest = scores[token];
    }
  }
  return best;
}

double sum_from(Weights weights, float least) {
  double sum = 0;
  for (const float weight : weights) {
    if (weight >= least) {
      sum += weight;
    }
  }
  return sum;
}

float least_of_top_k(Weights weights, int64_t top_k, float* scratch) {
  if (top_k <= 0 || top_k >= std::ssize(weights)) {
    return 0;
  }
  std::partial_sort_copy(weights.begin(), weights.end(), scratch, scratch + top_k,
                         std::greater<>());
  return scratch[top_k - 1];
}

float least_of_top_p(Weights weights, float least, double top_p, float* scratch) {
  if (top_p >= 1) {
    return least;
  }

  // All the weights below this together are less than what is cut. The largest weight is 1.
  const double sum = sum_from(weights, least);
  const double negligible = (1 - top_p) * sum / static_cast<double>(weights.size() + 1);
  const float floor = std::clamp(static_cast<float>(negligible), least, 1.0F);

  float* end = std::copy_if(weights.begin(), weights.end(), scratch,
                            [&](float weight) { return weight >= floor; });
  std::sort(scratch, end, std::greater<>());

  double kept = 0;
  for (const float* weight = scratch; weight != end; ++weight) {
    kept += *weight;
    if (kept >= top_p * sum) {
      return *weight;
    }
  }
  return floor;
}

int64_t draw_from(Weights weights, float least, double draw, int64_t likeliest) {
  double rest = draw * sum_from(weights, least);
  for (int64_t token = 0; token < std::ssize(weights); ++token) {
    if (weights[token] >= least) {
      rest -= weights[token];
      if (rest < 0) {
        return token;
      }
    }
  }
  return likeliest;
}

// exponentiate_scores writes a little past the end.
int64_t padded(int64_t vocabulary) {
  return round_up(vocabulary, kFloatsPerCacheLine);
}

}  // namespace

int64_t sampling_workspace_size(int64_t vocabulary) {
  return 2 * padded(vocabulary);
}

int64_t choose_token(std::span<const float> logits, const Sampling& sampling, float* workspace) {
  const std::span scores(workspace, logits.size());
  float* scratch = workspace + padded(std::ssize(logits));

  adjust(logits, sampling, scores);
  const int64_t likeliest = find_likeliest(scores);
  if (likeliest < 0 || !(sampling.temperature > 0)) {
    return likeliest;
  }

  constexpr double kSmallest = std::numeric_limits<float>::min();
  const auto factor =
      static_cast<float>(std::clamp(1 / sampling.temperature, kSmallest, 1 / kSmallest));
  const float highest = scores[likeliest];
  for (float& score : scores) {
    score = (score - highest) * factor;
  }
  exponentiate_scores(scores.data(), std::ssize(scores), {});

  float least = least_of_top_k(scores, sampling.top_k, scratch);
  least = least_of_top_p(scores, least, sampling.top_p, scratch);
  return draw_from(scores, least, sampling.draw, likeliest);
}

}  // namespace mini_infer::cpu
