#pragma once

#include <algorithm>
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

// output += scale * a * b. B is not packed.
void add_matmul_of_doubles(const MatmulShape& shape, const double* a, const double* b,
                           double* output, const Parallel& parallel);

// A few columns of one row of add_plain_matmul. Their sums stay in registers.
template <int kWidth, bool kTransposed, typename T>
void add_plain_columns(const MatmulShape& shape, const T* left, const T* right, int64_t first,
                       T* output) {
  // Unsigned, so that an integer overflow wraps.
  using Number = std::conditional_t<std::is_integral_v<T>,
                                    std::conditional_t<sizeof(T) <= 4, uint32_t, uint64_t>, T>;
  const int64_t left_step = shape.transpose_a ? shape.rows : 1;

  Number sums[kWidth];
  std::copy_n(output + first, kWidth, sums);
  for (int64_t k = 0; k < shape.depth; ++k) {
    const Number factor = static_cast<Number>(shape.scale) * left[k * left_step];
#pragma GCC unroll 16
    for (int j = 0; j < kWidth; ++j) {
      sums[j] += factor *
                 right[kTransposed ? (first + j) * shape.depth + k : k * shape.columns + first + j];
    }
  }
  std::copy_n(sums, kWidth, output + first);
}

template <bool kTransposed, typename T>
void add_plain_row(const MatmulShape& shape, const T* left, const T* right, T* output) {
  constexpr int kWidth = 16;
  int64_t column = 0;
  for (; column + kWidth <= shape.columns; column += kWidth) {
    add_plain_columns<kWidth, kTransposed>(shape, left, right, column, output);
  }
  for (; column < shape.columns; ++column) {
    add_plain_columns<1, kTransposed>(shape, left, right, column, output);
  }
}

// output += scale * a * b, for the types that have no tuned kernel. B is not packed.
template <typename T>
void add_plain_matmul(const MatmulShape& shape, const T* a, const T* b, T* output,
                      const Parallel& parallel) {
  constexpr int64_t kWorkPerTask = 8192;
  const int64_t depth = shape.depth;
  const int64_t columns = shape.columns;
  const int64_t rows = std::ssize(shape.pairs) * shape.rows;
  const auto add_row = shape.transpose_b ? add_plain_row<true, T> : add_plain_row<false, T>;

  parallel.for_ranges(rows, kWorkPerTask / (depth * columns + 1), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const auto [of_a, of_b] = shape.pairs[row / shape.rows];
      const T* left =
          a + of_a * shape.rows * depth + row % shape.rows * (shape.transpose_a ? 1 : depth);
      add_row(shape, left, b + of_b * depth * columns, output + row * columns);
    }
  });
}

}  // namespace mini_infer::cpu
