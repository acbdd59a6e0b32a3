// Products of doubles, in tiles of registers. B is read where it lies.

#include "kernels/cpu/matmul.h"
#include "kernels/cpu/window.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul_doubles.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<double> kDoubles;
constexpr int64_t kHalfWidth = kLanes / 2;

// A tile is two vectors wide.
template <int kRows>
void add_tile(const MatmulShape& shape, const double* a, const double* b, double* output) {
  const int64_t row_step = shape.transpose_a ? 1 : shape.depth;
  const int64_t depth_step = shape.transpose_a ? shape.rows : 1;
  const int64_t stride = shape.columns;

  hn::Vec<decltype(kDoubles)> sums[2 * kRows];
  set_all(sums, hn::Zero(kDoubles));
  for (int64_t left = shape.depth; left > 0; --left, a += depth_step, b += stride) {
    HWY_UNROLL(8)
    for (int i = 0; i < 2 * kRows; ++i) {
      sums[i] = hn::MulAdd(hn::Set(kDoubles, a[i / 2 * row_step]),
                           hn::LoadU(kDoubles, b + i % 2 * kHalfWidth), sums[i]);
    }
  }

  HWY_UNROLL(8)
  for (int i = 0; i < 2 * kRows; ++i) {
    double* to = output + i / 2 * stride + i % 2 * kHalfWidth;
    hn::StoreU(hn::MulAdd(sums[i], hn::Set(kDoubles, shape.scale), hn::LoadU(kDoubles, to)),
               kDoubles, to);
  }
}

}  // namespace

void add_rows_of_doubles(const MatmulShape& shape, Range rows, const double* a, const double* b,
                         double* output) {
  constexpr int kRows = 4;
  const int64_t row_step = shape.transpose_a ? 1 : shape.depth;
  const int64_t tiled_columns = shape.columns / kLanes * kLanes;

  for (int64_t column = 0; column < tiled_columns; column += kLanes) {
    for (int64_t row = rows.begin; row < rows.end;) {
      const bool is_whole = row + kRows <= rows.end;
      (is_whole ? add_tile<kRows> : add_tile<1>)(shape, a + row * row_step, b + column,
                                                 output + row * shape.columns + column);
      row += is_whole ? kRows : 1;
    }
  }
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t column = tiled_columns; column < shape.columns; ++column) {
      add_plain_columns<1, false>(shape, a + row * row_step, b, column,
                                  output + row * shape.columns);
    }
  }
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {

void add_matmul_of_doubles(const MatmulShape& shape, const double* a, const double* b,
                           double* output, const Parallel& parallel) {
  if (shape.transpose_b) {
    return add_plain_matmul(shape, a, b, output, parallel);
  }
  constexpr int64_t kWorkPerTask = 65536;
  const auto add_rows = MINI_INFER_DISPATCH(add_rows_of_doubles);
  const int64_t size_of_b = shape.depth * shape.columns;
  parallel.for_ranges(
      std::ssize(shape.pairs) * shape.rows, kWorkPerTask / (size_of_b + 1),
      [&](int64_t begin, int64_t end) {
        for_each_line_part({begin, end}, shape.rows, [&](int64_t index, Range rows) {
          const auto [of_a, of_b] = shape.pairs[index];
          add_rows(shape, rows, a + of_a * shape.rows * shape.depth, b + of_b * size_of_b,
                   output + index * shape.rows * shape.columns);
        });
      });
}

}  // namespace mini_infer::cpu
#endif
