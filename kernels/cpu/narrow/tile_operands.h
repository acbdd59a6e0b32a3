// Lays tensors out for the matrix unit: as unsigned bytes if they are bytes, and otherwise in
// bfloat16. Rows and panels are padded to whole steps with zeros.
#pragma once

#include "kernels/cpu/conv/convolution.h"
#include "kernels/cpu/narrow/matrix_unit.h"

namespace mini_infer::cpu {

// Rows of a tensor. The numbers count elements.
struct StridedRows {
  NarrowInput tensor;
  int64_t first = 0;
  int64_t count = 0;
  int64_t length = 0;
  int64_t stride = 0;
};

// Each of these writes rows that are `to_stride` bytes apart.
void gather_rows(const StridedRows& rows, std::byte* to, int64_t to_stride);

// A row for each of the output's pixels, which holds one group's channels, tap after tap.
void gather_windows(const ConvShape& shape, const NarrowInput& image, int64_t group, Range pixels,
                    std::byte* to, int64_t to_stride);

// Makes a panel of rows of floats that are at most kSquareSize long.
void gather_panel(const StridedRows& rows, uint32_t* panel);

}  // namespace mini_infer::cpu
