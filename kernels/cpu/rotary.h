#pragma once

#include <algorithm>
#include <cstdint>

namespace mini_infer::cpu {

// Turns the first pairs of one head by their angles, and copies the rest. A pair's members are
// neighbours if they are interleaved, and otherwise `pairs` apart.
struct Rotation {
  int64_t head_size;
  int64_t pairs;
  bool is_interleaved;

  void apply(const float* head, const float* cosines, const float* sines, float* result) const {
    if (is_interleaved) {
      turn<2>(head, head + 1, cosines, sines, result, result + 1);
    } else {
      turn<1>(head, head + pairs, cosines, sines, result, result + pairs);
    }
    std::copy(head + 2 * pairs, head + head_size, result + 2 * pairs);
  }

  template <int kStep>
  void turn(const float* x, const float* y, const float* cosines, const float* sines,
            float* __restrict turned_x, float* __restrict turned_y) const {
    for (int64_t i = 0; i < pairs; ++i) {
      turned_x[i * kStep] = x[i * kStep] * cosines[i] - y[i * kStep] * sines[i];
      turned_y[i * kStep] = x[i * kStep] * sines[i] + y[i * kStep] * cosines[i];
    }
  }
};

}  // namespace mini_infer::cpu
