#pragma once

// Multi-scale deformable attention: each query takes a weighted sum of points that it chooses in a
// pyramid of feature maps.

#include <cstdint>
#include <vector>

#include "kernels/cpu/parallel.h"

namespace mini_infer::cpu {

struct DeformableAttention {
  // Its pixels must lie within `pixels`.
  struct Level {
    int64_t height;
    int64_t width;
    int64_t first_pixel;
  };

  int64_t batch;
  int64_t pixels;
  int64_t queries;
  int64_t heads;
  int64_t head_size;
  int64_t points;
  std::vector<Level> levels;

  const float* values;     // [batch, pixels, heads, head_size]
  const float* locations;  // [batch, queries, heads, levels, points, 2]: x and y, from 0 to 1
  const float* weights;    // [batch, queries, heads, levels, points]
  float* output;           // [batch, queries, heads, head_size]
};

void attend(const DeformableAttention& work, const Parallel& parallel);

}  // namespace mini_infer::cpu
