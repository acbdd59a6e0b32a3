// Support vector machines, as LIBSVM trains them.
#pragma once

#include "kernels/cpu/ml/projection.h"

namespace mini_infer::cpu {

struct SvmKernel {
  enum class Kind { kLinear, kPolynomial, kRadial, kSigmoid };

  Kind kind = Kind::kLinear;
  float gamma = 0;
  float offset = 0;
  float degree = 0;
};

class SupportVectors {
 public:
  SupportVectors(std::vector<float> vectors, int64_t count, SvmKernel kernel);

  int64_t count() const { return count_; }
  int64_t features() const { return features_; }

  // Calls visit(row, values) with the kernel's value for each vector, on the pool's threads.
  template <class Visit>
  void for_each_row(const float* x, int64_t rows, const Parallel& parallel, Visit visit) const {
    const int64_t grain = kWorkPerTask / (count_ * features_);
    parallel.for_ranges(rows, grain, [&](int64_t begin, int64_t end) {
      std::vector<float> values(std::min(kRowsPerBlock, end - begin) * count_);
      for (int64_t first = begin; first < end; first += kRowsPerBlock) {
        const int64_t block = std::min(kRowsPerBlock, end - first);
        evaluate(x + first * features_, block, values.data());
        for (int64_t row = 0; row < block; ++row) {
          visit(first + row, values.data() + row * count_);
        }
      }
    });
  }

 private:
  static constexpr int64_t kWorkPerTask = 32 * 1024;
  static constexpr int64_t kRowsPerBlock = 24;

  void evaluate(const float* x, int64_t rows, float* values) const;

  int64_t count_;
  int64_t features_;
  SvmKernel kernel_;
  std::vector<float> vectors_;  // for the radial kernel
  Projection products_;         // for the others
};

double weighted_sum(const float* weights, const float* values, int64_t count);

// A classifier for each pair of classes, in the order (0, 1), (0, 2), ..., (1, 2), ...
struct OneAgainstOne {
  std::vector<int64_t> class_starts;  // among the support vectors, and then their count
  std::vector<float> coefficients;    // [classes - 1][support vectors]
  std::vector<float> offsets;         // for each pair

  // For each pair, the logistic curve from a score to a probability. Both may be empty.
  std::vector<float> slopes;
  std::vector<float> intercepts;

  int64_t classes() const { return std::ssize(class_starts) - 1; }

  // Writes each pair's score. Returns the first of the classes that win most often.
  int64_t compare_pairs(const float* kernel_values, float* pair_scores) const;

  void write_probabilities(const float* pair_scores, float* probabilities) const;
};

}  // namespace mini_infer::cpu
