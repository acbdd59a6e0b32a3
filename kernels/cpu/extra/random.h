#pragma once

#include "kernels/cpu/basic/scalar_type.h"
#include "kernels/cpu/parallel.h"

namespace mini_infer::cpu {

// The index-th output of SplitMix64, started from the key.
uint64_t random_bits(uint64_t key, uint64_t index);

// Where draws go. Each depends only on the key and its index, and so not on the number of threads.
struct Draws {
  uint64_t key = 0;
  int64_t count = 0;
  ScalarType type = ScalarType::kFloat32;
  void* output = nullptr;
};

void draw_uniform(const Draws& draws, double low, double high, const Parallel& parallel);
void draw_normal(const Draws& draws, double mean, double deviation, const Parallel& parallel);

template <typename T>
void draw_bernoulli(const Draws& draws, const T* chances, const Parallel& parallel);

// As many classes from each row of logits. `totals` has room for a copy of them. False if a row has
// no probabilities: it holds a NaN or +inf, or nothing but -inf.
template <typename T>
bool draw_classes(const Draws& draws, const T* logits, int64_t rows, int64_t classes, T* totals,
                  const Parallel& parallel);

}  // namespace mini_infer::cpu
