#pragma once

#include <cstdint>

#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/row_grid.h"
#include "kernels/cpu/strip.h"

namespace mini_infer::cpu {

// output = epilogue(a * b), where b has been packed by pack_matrix.
struct Gemm {
  const float* a = nullptr;
  RowGrid grid;
  const float* packed_b = nullptr;
  int64_t columns = 0;
  float* output = nullptr;
  int64_t output_stride = 0;
  Epilogue epilogue;

  // Independent products side by side. Each has its own packed matrix, which follows the last
  // one's, and fills the next `columns` columns of the output.
  int64_t groups = 1;
  int64_t a_group_stride = 0;

  WordKind words = WordKind::kFloats;

  // Optional. With it, many threads may also divide the depth between them.
  float* workspace = nullptr;

  // In floats. It needs only the grid, the columns and the groups.
  int64_t workspace_size(int32_t threads) const;
};

void gemm(const Gemm& product, const Parallel& parallel = {});

}  // namespace mini_infer::cpu
