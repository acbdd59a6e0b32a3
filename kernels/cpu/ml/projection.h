#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/parallel.h"

namespace mini_infer::cpu {

// The dot products of each row with some fixed vectors, each plus an offset.
class Projection {
 public:
  Projection() = default;

  // There is an offset for each vector, and the vectors follow one another.
  Projection(std::span<const float> vectors, std::vector<float> offsets);

  int64_t features() const { return features_; }
  int64_t size() const { return std::ssize(offsets_); }

  // Writes [rows][size()].
  void apply(const float* x, int64_t rows, float* y, const Parallel& parallel = {}) const;

 private:
  int64_t features_ = 0;
  std::vector<float> packed_;
  std::vector<float> offsets_;
};

}  // namespace mini_infer::cpu
