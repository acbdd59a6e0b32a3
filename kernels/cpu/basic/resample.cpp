#include "kernels/cpu/basic/resample.h"

#include <cmath>
#include <limits>

#include "kernels/cpu/basic/elementwise.h"

namespace mini_infer::cpu {
namespace {

template <typename T>
void resample_line(const Resampling& resampling, const T* input, T* output) {
  const int64_t* index = resampling.indices;
  const double* weight = resampling.weights;
  for (int64_t i = 0; i < resampling.output_length; ++i) {
    double sum = 0;
    for (int64_t tap = 0; tap < resampling.taps; tap += 2, index += 2, weight += 2) {
      sum += input[index[0]] * weight[0] + input[index[1]] * weight[1];
    }
    output[i] = static_cast<T>(sum);
  }
}

template <typename T>
void resample_row(const Resampling& resampling, int64_t row, const T* input, T* output) {
  const int64_t width = resampling.input.inner;
  const int64_t first = row * resampling.taps;
  for (int64_t tap = first; tap < first + resampling.taps; tap += 2) {
    const T* a = input + resampling.indices[tap] * width;
    const T* b = input + resampling.indices[tap + 1] * width;
    const auto of_a = static_cast<T>(resampling.weights[tap]);
    const auto of_b = static_cast<T>(resampling.weights[tap + 1]);
    if (tap == first) {
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) {
        output[i] = a[i] * of_a + b[i] * of_b;
      }
    } else {
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) {
        output[i] += a[i] * of_a + b[i] * of_b;
      }
    }
  }
}

template <typename T>
void resample_all(const Resampling& resampling, const T* input, T* output,
                  const Parallel& parallel) {
  constexpr int64_t kElementsPerTask = 8192;
  const AxisView& view = resampling.input;
  const int64_t length = resampling.output_length;
  const int64_t rows_per_item = view.inner == 1 ? length : 1;

  parallel.for_ranges(
      view.outer * length / rows_per_item, kElementsPerTask / (rows_per_item * view.inner),
      [&](int64_t begin, int64_t end) {
        for (int64_t item = begin; item < end; ++item) {
          if (view.inner == 1) {
            resample_line(resampling, input + item * view.length, output + item * length);
          } else {
            resample_row(resampling, item % length,
                         input + item / length * view.length * view.inner,
                         output + item * view.inner);
          }
        }
      });
}

}  // namespace

void resample(const Resampling& resampling, const float* input, float* output,
              const Parallel& parallel) {
  resample_all(resampling, input, output, parallel);
}

void resample(const Resampling& resampling, const double* input, double* output,
              const Parallel& parallel) {
  resample_all(resampling, input, output, parallel);
}

void round_into(double* values, int64_t count, ScalarType type, void* output,
                const Parallel& parallel) {
  const auto [low, high] = with_type(type, []<typename T>(T) {
    return std::pair<double, double>(std::numeric_limits<T>::lowest(),
                                     std::numeric_limits<T>::max());
  });
  for (int64_t i = 0; i < count; ++i) {
    values[i] = std::clamp(std::rint(values[i]), low, high);
  }
  map_elements(cast_kernel(ScalarType::kFloat64, type), count, values, output, parallel);
}

}  // namespace mini_infer::cpu
