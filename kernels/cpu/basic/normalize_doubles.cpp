// The plain versions of normalize.cpp's kernels, for float64.
#include <cmath>
#include <limits>

#include "kernels/cpu/basic/normalize.h"

namespace mini_infer::cpu {
namespace {

constexpr int64_t kDoublesPerTask = 2048;

void normalize_row(const RowNorm<double>& norm, int64_t row) {
  const int64_t length = norm.length;
  const double* x = norm.input + row * length;

  double mean = 0;
  for (int64_t i = 0; norm.centered && i < length; ++i) {
    mean += x[i];
  }
  mean /= static_cast<double>(length);

  double squares = 0;
  for (int64_t i = 0; i < length; ++i) {
    squares += (x[i] - mean) * (x[i] - mean);
  }
  const double inverse = 1 / std::sqrt(squares / static_cast<double>(length) + norm.epsilon);

  if (norm.means != nullptr) {
    norm.means[row] = mean;
  }
  if (norm.inverse_deviations != nullptr) {
    norm.inverse_deviations[row] = inverse;
  }
  for (int64_t i = 0; i < length; ++i) {
    const int64_t position = row * length + i;
    const int64_t weight = norm.channels == 0 ? i : position / norm.channel_length % norm.channels;
    const double scale = norm.scale != nullptr ? norm.scale[weight] : 1;
    const double bias = norm.bias != nullptr ? norm.bias[weight] : 0;
    norm.output[position] = (x[i] - mean) * inverse * scale + bias;
  }
}

void softmax_line(const AxisView& view, bool logarithm, const double* input, double* output) {
  const int64_t end = view.length * view.inner;
  double top = -std::numeric_limits<double>::infinity();
  for (int64_t i = 0; i < end; i += view.inner) {
    top = std::max(top, input[i]);
  }

  double smaller = 0;
  double maxima = 0;
  for (int64_t i = 0; i < end; i += view.inner) {
    const double shifted = input[i] - top;
    const double weight = std::exp(shifted);
    output[i] = logarithm ? shifted : weight;
    (shifted == 0 ? maxima : smaller) += weight;
  }

  const double total = smaller + maxima;
  const double log_total = std::log1p(smaller + (maxima - 1));
  for (int64_t i = 0; i < end; i += view.inner) {
    output[i] = logarithm ? output[i] - log_total : output[i] / total;
  }
}

}  // namespace

void normalize_rows(const RowNorm<double>& norm, const Parallel& parallel) {
  const int64_t grain = kDoublesPerTask / (norm.length + 1);
  parallel.for_ranges(norm.rows, grain, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      normalize_row(norm, row);
    }
  });
}

void softmax(const AxisView& view, bool logarithm, const double* input, double* output,
             const Parallel& parallel) {
  const int64_t grain = kDoublesPerTask / (view.length + 1);
  parallel.for_ranges(view.outer * view.inner, grain, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const int64_t offset = line / view.inner * view.length * view.inner + line % view.inner;
      softmax_line(view, logarithm, input + offset, output + offset);
    }
  });
}

}  // namespace mini_infer::cpu
