#pragma once

#include <cstdint>

namespace mini_infer::cpu {

// From one row to each of `count` others. It sums the differences, since the quicker way through
// dot products loses the digits of points that lie close together.
template <class Real>
void squared_distances(const Real* row, const Real* others, int64_t count, int64_t features,
                       Real* distances) {
  for (int64_t other = 0; other < count; ++other, others += features) {
    Real sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < features; ++i) {
      sum += (row[i] - others[i]) * (row[i] - others[i]);
    }
    distances[other] = sum;
  }
}

}  // namespace mini_infer::cpu
