#include "kernels/cpu/extra/random.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/cpu/basic/elementwise.h"
#include "kernels/cpu/basic/normalize.h"

namespace mini_infer::cpu {
namespace {

// In [0, 1), and still so as a T.
template <typename T = double>
T uniform(uint64_t key, int64_t index) {
  constexpr int kDigits = std::numeric_limits<T>::digits;
  return static_cast<T>(static_cast<int64_t>(random_bits(key, index) >> (64 - kDigits))) /
         static_cast<T>(int64_t{1} << kDigits);
}

// By the Box-Muller transform.
template <typename T>
T normal(uint64_t key, int64_t index) {
  const T radius = std::sqrt(-2 * std::log(1 - uniform<T>(key, 2 * index)));
  return radius * std::cos(2 * std::numbers::pi_v<T> * uniform<T>(key, 2 * index + 1));
}

// Element i of the output becomes draw(i), in whichever type the output has.
template <typename Draw>
void fill_with_draws(const Draws& draws, const Parallel& parallel, const Draw& draw) {
  constexpr int64_t kBlock = 512;
  const RowKernel store = cast_kernel(ScalarType::kFloat64, draws.type);

  parallel.for_ranges(draws.count, 2 * kBlock, [&](int64_t begin, int64_t end) {
    std::array<double, kBlock> block;
    for (; begin < end; begin += kBlock) {
      const int64_t count = std::min(kBlock, end - begin);
      for (int64_t i = 0; i < count; ++i) {
        block[i] = draw(begin + i);
      }
      store(advance(draws.output, begin * store.element_bytes[0]), count, block.data());
    }
  });
}

}  // namespace

uint64_t random_bits(uint64_t key, uint64_t index) {
  uint64_t bits = key + (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

void draw_uniform(const Draws& draws, double low, double high, const Parallel& parallel) {
  const bool is_wide = draws.type == ScalarType::kFloat64;
  fill_with_draws(draws, parallel, [&](int64_t i) {
    return low +
           (high - low) * (is_wide ? uniform<double>(draws.key, i) : uniform<float>(draws.key, i));
  });
}

void draw_normal(const Draws& draws, double mean, double deviation, const Parallel& parallel) {
  const bool is_wide = draws.type == ScalarType::kFloat64;
  fill_with_draws(draws, parallel, [&](int64_t i) {
    return mean +
           deviation * (is_wide ? normal<double>(draws.key, i) : normal<float>(draws.key, i));
  });
}

template <typename T>
void draw_bernoulli(const Draws& draws, const T* chances, const Parallel& parallel) {
  fill_with_draws(draws, parallel,
                  [&](int64_t i) { return uniform(draws.key, i) < chances[i] ? 1 : 0; });
}

template <typename T>
bool draw_classes(const Draws& draws, const T* logits, int64_t rows, int64_t classes, T* totals,
                  const Parallel& parallel) {
  softmax({rows, classes}, false, logits, totals, parallel);
  for (T* row = totals; row < totals + rows * classes; row += classes) {
    double total = 0;
    for (int64_t i = 0; i < classes; ++i) {
      total += row[i];
      row[i] = static_cast<T>(total);
    }
    if (!(total > 0)) {
      return false;
    }
  }

  fill_with_draws(draws, parallel, [&](int64_t i) {
    const T* row = totals + i / (draws.count / rows) * classes;
    const double drawn = uniform(draws.key, i) * row[classes - 1];
    return static_cast<double>(std::upper_bound(row, row + classes - 1, drawn) - row);
  });
  return true;
}

template void draw_bernoulli(const Draws&, const float*, const Parallel&);
template void draw_bernoulli(const Draws&, const double*, const Parallel&);
template bool draw_classes(const Draws&, const float*, int64_t, int64_t, float*, const Parallel&);
template bool draw_classes(const Draws&, const double*, int64_t, int64_t, double*, const Parallel&);

}  // namespace mini_infer::cpu
