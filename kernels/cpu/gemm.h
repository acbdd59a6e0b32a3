#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/parallel.h"

namespace mini_infer::cpu {

// The left operand of a product, read where it lies. Its rows start at the points of a grid, and
// each is a list of equally long segments. That describes a matrix, and also the windows of a
// convolution over a channels-last image.
struct RowGrid {
  static constexpr int64_t kOneSegment[] = {0};

  static RowGrid matrix(const float* data, int64_t rows, int64_t depth, int64_t stride) {
    return {data, {1, 1, 1, rows}, {0, 0, 0, stride}, kOneSegment, depth};
  }

  int64_t rows() const { return counts[0] * counts[1] * counts[2] * counts[3]; }
  int64_t depth() const { return static_cast<int64_t>(segment_offsets.size()) * segment_length; }

  const float* data = nullptr;
  std::array<int64_t, 4> counts{};
  std::array<int64_t, 4> strides{};
  std::span<const int64_t> segment_offsets;
  int64_t segment_length = 0;
};

// output = epilogue(a * b), where b has been packed by pack_matrix.
struct Gemm {
  RowGrid a;
  const float* packed_b = nullptr;
  int64_t columns = 0;
  float* output = nullptr;
  int64_t output_stride = 0;
  Epilogue epilogue;

  // Independent products side by side. Each has its own packed matrix, which follows the last
  // one's, and fills the next `columns` columns of the output.
  int64_t groups = 1;
  int64_t a_group_stride = 0;
};

void gemm(const Gemm& product, const Parallel& parallel = {});

}  // namespace mini_infer::cpu
