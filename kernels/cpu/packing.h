#pragma once

// The right operand of a product is packed into panels of adjacent columns, each stored row by
// row. The last panel may be narrower, and is padded with zeros to a whole vector. The layout
// depends on the active instruction set.

#include <algorithm>
#include <cstdint>
#include <span>

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/sizes.h"
#include "kernels/cpu/strip.h"

namespace mini_infer::cpu {

// Where the panels of a packed matrix lie. Sizes and offsets are in floats.
class PanelLayout {
 public:
  PanelLayout(int64_t depth, int64_t columns, TileWidths widths = tile_widths())
      : widths_(widths), depth_(depth), columns_(columns) {}

  int64_t size() const { return depth_ * round_up(columns_, widths_.vector); }
  int64_t panels() const { return divide_up(columns_, widths_.panel); }
  int64_t first_column(int64_t panel) const { return panel * widths_.panel; }

  int64_t columns(int64_t panel) const {
    return std::min(widths_.panel, columns_ - first_column(panel));
  }

  int64_t padded_columns(int64_t panel) const {
    return (columns(panel) + widths_.vector - 1) & -widths_.vector;
  }

  int64_t offset(int64_t panel, int64_t row = 0) const {
    return first_column(panel) * depth_ + row * padded_columns(panel);
  }

  // Some rows of one panel, or all the rows of several.
  std::span<const float> part(const float* packed, Range panels, Range rows) const {
    return {packed + offset(panels.begin, rows.begin), packed + offset(panels.end - 1, rows.end)};
  }

  Range columns_of(Range panels) const {
    return {first_column(panels.begin), std::min(first_column(panels.end), columns_)};
  }

 private:
  TileWidths widths_;
  int64_t depth_;
  int64_t columns_;
};

// One of the two strides is 1.
struct MatrixView {
  const float* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

// Writes PanelLayout(matrix.rows, matrix.columns).size() floats: the matrix times `scale`.
void pack_matrix(const MatrixView& matrix, float scale, float* packed,
                 const Parallel& parallel = {});

// to[column * to_stride + row] = from[row * from_stride + column]
void transpose(const float* from, int64_t rows, int64_t columns, int64_t from_stride, float* to,
               int64_t to_stride);

}  // namespace mini_infer::cpu
