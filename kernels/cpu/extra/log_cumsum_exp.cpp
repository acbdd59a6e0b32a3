#include "kernels/cpu/extra/log_cumsum_exp.h"

#include <cmath>
#include <limits>

namespace mini_infer::cpu {
namespace {

// log(exp(a) + exp(b)), which neither overflows nor makes a NaN of two equal infinities.
double log_add_exp(double a, double b) {
  const double gap = a == b ? 0 : std::abs(a - b);
  return std::max(a, b) + std::log1p(std::exp(-gap));
}

}  // namespace

template <typename T>
void log_cumsum_exp(const AxisView& view, const T* input, T* output, const Parallel& parallel) {
  parallel.for_ranges(view.outer * view.inner, 1, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      int64_t offset = line / view.inner * view.length * view.inner + line % view.inner;
      double running = -std::numeric_limits<double>::infinity();
      for (int64_t step = 0; step < view.length; ++step, offset += view.inner) {
        running = log_add_exp(running, input[offset]);
        output[offset] = static_cast<T>(running);
      }
    }
  });
}

template void log_cumsum_exp(const AxisView&, const float*, float*, const Parallel&);
template void log_cumsum_exp(const AxisView&, const double*, double*, const Parallel&);

}  // namespace mini_infer::cpu
