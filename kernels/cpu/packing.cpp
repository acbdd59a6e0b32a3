#include "kernels/cpu/packing.h"

#include <cstring>

namespace mini_infer::cpu {
namespace {

// Moving data needs no wider vector than every processor has, and so no dispatch.
using Quad = float __attribute__((vector_size(16)));

constexpr int64_t kFloatsPerTask = 16384;

Quad load_quad(const float* from) {
  Quad quad;
  std::memcpy(&quad, from, sizeof(quad));
  return quad;
}

void store_quad(Quad quad, float* to) {
  std::memcpy(to, &quad, sizeof(quad));
}

Quad interleave_low(Quad a, Quad b) {
  return __builtin_shufflevector(a, b, 0, 4, 1, 5);
}

Quad interleave_high(Quad a, Quad b) {
  return __builtin_shufflevector(a, b, 2, 6, 3, 7);
}

inline void transpose_4x4(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  const Quad row0 = load_quad(from);
  const Quad row1 = load_quad(from + from_stride);
  const Quad row2 = load_quad(from + 2 * from_stride);
  const Quad row3 = load_quad(from + 3 * from_stride);
  const Quad even_low = interleave_low(row0, row2);
  const Quad even_high = interleave_high(row0, row2);
  const Quad odd_low = interleave_low(row1, row3);
  const Quad odd_high = interleave_high(row1, row3);
  store_quad(interleave_low(even_low, odd_low), to);
  store_quad(interleave_high(even_low, odd_low), to + to_stride);
  store_quad(interleave_low(even_high, odd_high), to + 2 * to_stride);
  store_quad(interleave_high(even_high, odd_high), to + 3 * to_stride);
}

void copy_scaled(const float* from, int64_t count, float scale, float* to) {
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    store_quad(load_quad(from + i) * scale, to + i);
  }
  for (; i < count; ++i) {
    to[i] = from[i] * scale;
  }
}

void pack_rows_of_panel(const MatrixView& matrix, const PanelLayout& layout, int64_t panel,
                        Range rows, float scale, float* packed) {
  const int64_t columns = layout.columns(panel);
  const int64_t width = layout.padded_columns(panel);
  const float* from = matrix.data + rows.begin * matrix.row_stride +
                      layout.first_column(panel) * matrix.column_stride;
  float* to = packed + layout.offset(panel, rows.begin);

  if (columns < width) {
    std::fill_n(to, rows.size() * width, 0.0F);
  }
  if (matrix.column_stride == 1) {
    for (int64_t row = 0; row < rows.size(); ++row) {
      copy_scaled(from + row * matrix.row_stride, columns, scale, to + row * width);
    }
    return;
  }
  transpose(from, columns, rows.size(), matrix.column_stride, to, width);
  if (scale != 1) {
    copy_scaled(to, rows.size() * width, scale, to);
  }
}

}  // namespace

void pack_matrix(const MatrixView& matrix, float scale, float* packed, const Parallel& parallel) {
  // Blocks of rows, so that the source's cache lines and pages are used whole while they are near.
  const int64_t block_rows = matrix.column_stride == 1 ? 32 : 128;
  const PanelLayout layout(matrix.rows, matrix.columns);
  const int64_t grain = divide_up(kFloatsPerTask, matrix.rows * tile_widths().panel + 1);

  parallel.for_ranges(layout.panels(), grain, [&](int64_t first_panel, int64_t end_panel) {
    for (int64_t row = 0; row < matrix.rows; row += block_rows) {
      const Range rows{row, std::min(row + block_rows, matrix.rows)};
      for (int64_t panel = first_panel; panel < end_panel; ++panel) {
        pack_rows_of_panel(matrix, layout, panel, rows, scale, packed);
      }
    }
  });
}

void transpose(const float* from, int64_t rows, int64_t columns, int64_t from_stride, float* to,
               int64_t to_stride) {
  const int64_t whole_rows = rows / 4 * 4;
  const int64_t whole_columns = columns / 4 * 4;
  for (int64_t row = 0; row < whole_rows; row += 4) {
    for (int64_t column = 0; column < whole_columns; column += 4) {
      transpose_4x4(from + row * from_stride + column, from_stride, to + column * to_stride + row,
                    to_stride);
    }
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      to[column * to_stride + row] = from[row * from_stride + column];
    }
  }
}

}  // namespace mini_infer::cpu
