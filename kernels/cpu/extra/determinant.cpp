#include "kernels/cpu/extra/determinant.h"

#include <cmath>

namespace mini_infer::cpu {
namespace {

// By Gaussian elimination with partial pivoting, which overwrites the matrix.
double determinant(double* matrix, int64_t size) {
  double result = 1;
  for (int64_t column = 0; column < size && result != 0; ++column) {
    double* top = matrix + column * size;
    double* pivot = top;
    for (double* row = top; row < matrix + size * size; row += size) {
      pivot = std::abs(row[column]) > std::abs(pivot[column]) ? row : pivot;
    }
    if (pivot != top) {
      std::swap_ranges(top, top + size, pivot);
      result = -result;
    }
    result *= top[column];

    for (double* row = top + size; row < matrix + size * size; row += size) {
      const double factor = row[column] / top[column];
#pragma omp simd
      for (int64_t i = column; i < size; ++i) {
        row[i] -= factor * top[i];
      }
    }
  }
  return result;
}

}  // namespace

template <typename T>
void determinants(double* matrices, int64_t count, int64_t size, T* output,
                  const Parallel& parallel) {
  parallel.for_ranges(count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      output[i] = static_cast<T>(determinant(matrices + i * size * size, size));
    }
  });
}

template void determinants(double*, int64_t, int64_t, float*, const Parallel&);
template void determinants(double*, int64_t, int64_t, double*, const Parallel&);

}  // namespace mini_infer::cpu
