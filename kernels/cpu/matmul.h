#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/parallel.h"

namespace mini_infer::cpu {

// A batch of products of dense matrices: output[i] = epilogue(scale * a[pair.a] * b[pair.b]).
struct MatmulShape {
  struct Pair {
    int64_t a = 0;
    int64_t b = 0;
  };

  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  bool transpose_a = false;  // A is stored as [depth][rows]
  bool transpose_b = false;  // B is stored as [columns][depth]
  bool b_is_packed = false;  // B is what pack_b wrote, and includes the scale
  float scale = 1;
  std::vector<Pair> pairs = std::vector<Pair>(1);

  // In floats, for one matrix of B.
  int64_t packed_b_size() const;
  void pack_b(const float* b, float* packed, const Parallel& parallel) const;

  int64_t workspace_size(int32_t threads) const;
};

struct MatmulOperands {
  const float* a = nullptr;
  const float* b = nullptr;
  float* output = nullptr;
  Epilogue epilogue;
  float* workspace = nullptr;
};

void matmul(const MatmulShape& shape, const MatmulOperands& operands, const Parallel& parallel);

// output += scale * a * b, for the types that have no tuned kernel. B is not packed.
template <typename T>
void add_plain_matmul(const MatmulShape& shape, const T* a, const T* b, T* output,
                      const Parallel& parallel) {
  // Unsigned, so that an integer overflow wraps.
  using Number = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  constexpr int64_t kWorkPerTask = 8192;
  const int64_t depth = shape.depth;
  const int64_t columns = shape.columns;
  const int64_t rows = std::ssize(shape.pairs) * shape.rows;

  parallel.for_ranges(rows, kWorkPerTask / (depth * columns + 1), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const T* left = a + shape.pairs[row / shape.rows].a * shape.rows * depth;
      const T* right = b + shape.pairs[row / shape.rows].b * depth * columns;
      const int64_t i = row % shape.rows;
      for (int64_t k = 0; k < depth; ++k) {
        const Number factor = static_cast<Number>(shape.scale) *
                              left[shape.transpose_a ? k * shape.rows + i : i * depth + k];
        for (int64_t j = 0; j < columns; ++j) {
          T& sum = output[row * columns + j];
          sum = static_cast<T>(sum +
                               factor * right[shape.transpose_b ? j * depth + k : k * columns + j]);
        }
      }
    }
  });
}

}  // namespace mini_infer::cpu
