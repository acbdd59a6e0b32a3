#include "kernels/cpu/basic/fourier.h"

#include <algorithm>
#include <bit>
#include <numbers>

namespace mini_infer::cpu {
namespace {

constexpr int64_t kLargestRadix = 7;

// 0 if there is no small one.
int64_t small_factor(int64_t number) {
  for (int64_t radix = 2; radix <= kLargestRadix; ++radix) {
    if (number % radix == 0) {
      return radix;
    }
  }
  return 0;
}

bool has_only_small_factors(int64_t number) {
  while (const int64_t radix = small_factor(number)) {
    number /= radix;
  }
  return number == 1;
}

Complex root_of_unity(int64_t power, int64_t order) {
  return std::polar(
      1.0, -2 * std::numbers::pi * static_cast<double>(power) / static_cast<double>(order));
}

// Without the recovery of infinities, which makes the operator a library call.
Complex times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// One of Stockham's passes: `stride` interleaved transforms become radix times as many, shorter.
void split_transforms(const std::vector<Complex>& roots, int64_t radix, int64_t stride,
                      const Complex* from, Complex* to) {
  const int64_t part = std::ssize(roots) / radix;
  for (int64_t start = 0; start < part; start += stride) {
    const Complex* x = from + start;
    Complex* y = to + start * radix;
    if (radix == 2) {
      for (int64_t i = 0; i < stride; ++i) {
        y[i] = x[i] + x[part + i];
        y[stride + i] = times(x[i] - x[part + i], roots[start]);
      }
      continue;
    }

    for (int64_t k = 0; k < radix; ++k) {
      for (int64_t i = 0; i < stride; ++i) {
        Complex sum = x[i];
        for (int64_t j = 1, power = k; j < radix;
             ++j, power += k - (power + k >= radix ? radix : 0)) {
          sum += times(x[j * part + i], roots[power * part]);
        }
        y[k * stride + i] = times(sum, roots[start * k]);
      }
    }
  }
}

}  // namespace

FourierTransform::FourierTransform(int64_t length)
    : length_(length),
      padded_(has_only_small_factors(length)
                  ? length
                  : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)))),
      roots_(padded_) {
  for (int64_t i = 0; i < padded_; ++i) {
    roots_[i] = root_of_unity(i, padded_);
  }
  if (padded_ == length) {
    return;
  }

  chirp_.resize(length);
  filter_.resize(buffer_size());
  for (int64_t i = 0; i < length; ++i) {
    chirp_[i] = root_of_unity(i * i % (2 * length), 2 * length);
    filter_[i] = std::conj(chirp_[i]) / static_cast<double>(padded_);
    filter_[(padded_ - i) % padded_] = filter_[i];
  }
  run_padded(filter_.data());
}

void FourierTransform::run_padded(Complex* buffer) const {
  Complex* from = buffer;
  Complex* to = buffer + padded_;
  for (int64_t stride = 1; stride < padded_;) {
    const int64_t radix = small_factor(padded_ / stride);
    split_transforms(roots_, radix, stride, from, to);
    std::swap(from, to);
    stride *= radix;
  }
  if (from != buffer) {
    std::copy_n(from, padded_, buffer);
  }
}

void FourierTransform::run(Complex* buffer) const {
  if (chirp_.empty()) {
    return run_padded(buffer);
  }

  for (int64_t i = 0; i < padded_; ++i) {
    buffer[i] = i < length_ ? times(buffer[i], chirp_[i]) : 0;
  }
  run_padded(buffer);

  // Between two conjugations, the forward transform is the inverse one.
  for (int64_t i = 0; i < padded_; ++i) {
    buffer[i] = std::conj(times(buffer[i], filter_[i]));
  }
  run_padded(buffer);
  for (int64_t i = 0; i < length_; ++i) {
    buffer[i] = times(std::conj(buffer[i]), chirp_[i]);
  }
}

}  // namespace mini_infer::cpu
