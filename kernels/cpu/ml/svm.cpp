#include "kernels/cpu/ml/svm.h"

#include <cmath>

#include "kernels/cpu/ml/distances.h"
#include "kernels/cpu/ml/scores.h"

namespace mini_infer::cpu {
namespace {

// Finds the probabilities p that minimise p'Qp, by the second method of Wu, Lin and Weng,
// "Probability Estimates for Multi-class Classification by Pairwise Coupling" (2004). It stops
// early, where LIBSVM does, since a model's answers are those.
void couple_pairs(const std::vector<float>& q, std::span<float> p) {
  constexpr int kMostSweeps = 100;
  const int64_t classes = std::ssize(p);
  const float tolerance = 0.005F / static_cast<float>(classes);

  const auto gradient = [&](int64_t i) { return weighted_sum(&q[i * classes], p.data(), classes); };
  std::vector<double> gradients(classes);
  double objective = 0;
  const auto is_settled = [&](double each) { return std::abs(each - objective) < tolerance; };

  std::ranges::fill(p, 1 / static_cast<float>(classes));
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    objective = 0;
    for (int64_t i = 0; i < classes; ++i) {
      gradients[i] = gradient(i);
      objective += p[i] * gradients[i];
    }
    if (std::ranges::all_of(gradients, is_settled)) {
      return;
    }

    for (int64_t i = 0; i < classes; ++i) {
      const double slope = gradient(i);
      const double step = (objective - slope) / q[i * classes + i];
      const double shrink = 1 / (1 + step);

      objective = (objective + step * (objective + slope)) * shrink * shrink;
      p[i] += static_cast<float>(step);
      std::ranges::for_each(p, [&](float& each) { each *= static_cast<float>(shrink); });
    }
  }
}

}  // namespace

SupportVectors::SupportVectors(std::vector<float> vectors, int64_t count, SvmKernel kernel)
    : count_(count), features_(std::ssize(vectors) / count), kernel_(kernel) {
  if (kernel.kind == SvmKernel::Kind::kRadial) {
    vectors_ = std::move(vectors);
  } else {
    products_ = Projection(vectors, std::vector<float>(count));
  }
}

void SupportVectors::evaluate(const float* x, int64_t rows, float* values) const {
  using enum SvmKernel::Kind;
  const auto [kind, gamma, offset, degree] = kernel_;

  if (kind == kRadial) {
    for (int64_t row = 0; row < rows; ++row) {
      squared_distances(x + row * features_, vectors_.data(), count_, features_,
                        values + row * count_);
    }
  } else {
    products_.apply(x, rows, values);
  }

  for (float& value : std::span(values, kind == kLinear ? 0 : rows * count_)) {
    value = kind == kRadial    ? std::exp(-gamma * value)
            : kind == kSigmoid ? std::tanh(gamma * value + offset)
                               : std::pow(gamma * value + offset, degree);
  }
}

double weighted_sum(const float* weights, const float* values, int64_t count) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < count; ++i) {
    sum += weights[i] * values[i];
  }
  return sum;
}

int64_t OneAgainstOne::compare_pairs(const float* kernel_values, float* pair_scores) const {
  // A class's vectors have a row of coefficients for each other class.
  const auto share = [&](int64_t own, int64_t row) {
    const int64_t start = class_starts[own];
    return weighted_sum(coefficients.data() + row * class_starts.back() + start,
                        kernel_values + start, class_starts[own + 1] - start);
  };

  std::vector<int64_t> wins(classes());
  for (int64_t i = 0, pair = 0; i < classes(); ++i) {
    for (int64_t j = i + 1; j < classes(); ++j, ++pair) {
      const double score = share(i, j - 1) + share(j, i) + offsets[pair];
      pair_scores[pair] = static_cast<float>(score);
      ++wins[score > 0 ? i : j];
    }
  }
  return std::ranges::max_element(wins) - wins.begin();
}

void OneAgainstOne::write_probabilities(const float* pair_scores, float* probabilities) const {
  constexpr float kLeast = 1e-7F;
  const int64_t count = classes();

  std::vector<float> q(count * count);
  for (int64_t i = 0, pair = 0; i < count; ++i) {
    for (int64_t j = i + 1; j < count; ++j, ++pair) {
      const float odds_against = pair_scores[pair] * slopes[pair] + intercepts[pair];
      const float win = std::clamp(logistic(-odds_against), kLeast, 1 - kLeast);
      const float loss = 1 - win;

      q[i * count + i] += loss * loss;
      q[j * count + j] += win * win;
      q[i * count + j] = q[j * count + i] = -win * loss;
    }
  }
  couple_pairs(q, std::span(probabilities, count));
}

}  // namespace mini_infer::cpu
