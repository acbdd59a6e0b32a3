#include "kernels/cpu/matmul.h"

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/packing.h"

namespace mini_infer::cpu {
namespace {

// In multiply-adds. Threads gain less inside a smaller product than by taking one each.
constexpr int64_t kMinSharedProduct = 4 * 1024 * 1024;

// The scratch memory of one product: A transposed, then B packed, where each is needed.
int64_t a_scratch_size(const MatmulShape& shape) {
  return shape.transpose_a ? round_up(shape.rows * shape.depth, kFloatsPerCacheLine) : 0;
}

int64_t scratch_size(const MatmulShape& shape) {
  return a_scratch_size(shape) +
         (shape.b_is_packed ? 0 : round_up(shape.packed_b_size(), kFloatsPerCacheLine));
}

bool threads_take_whole_products(const MatmulShape& shape, int64_t threads) {
  const int64_t products = shape.pairs.size();
  const bool small = shape.rows * shape.depth * shape.columns < kMinSharedProduct;
  return products >= 4 * threads || (products > 1 && small);
}

void multiply_pair(const MatmulShape& shape, const MatmulOperands& operands, int64_t index,
                   float* scratch, const Parallel& parallel) {
  const MatmulShape::Pair pair = shape.pairs[index];
  const float* a = operands.a + pair.a * shape.rows * shape.depth;
  if (shape.transpose_a) {
    transpose(a, shape.depth, shape.rows, shape.rows, scratch, shape.depth);
    a = scratch;
  }

  const float* packed_b = nullptr;
  if (shape.b_is_packed) {
    packed_b = operands.b + pair.b * shape.packed_b_size();
  } else {
    float* destination = scratch + a_scratch_size(shape);
    shape.pack_b(operands.b + pair.b * shape.depth * shape.columns, destination, parallel);
    packed_b = destination;
  }

  const int64_t offset = index * shape.rows * shape.columns;
  Epilogue epilogue = operands.epilogue;
  if (epilogue.residual != nullptr) {
    epilogue.residual += offset;
  }
  gemm({.a = a,
        .grid = RowGrid::matrix(shape.rows, shape.depth, shape.depth),
        .packed_b = packed_b,
        .columns = shape.columns,
        .output = operands.output + offset,
        .output_stride = shape.columns,
        .epilogue = epilogue,
        .workspace = scratch != nullptr ? scratch + scratch_size(shape) : nullptr},
       parallel);
}

}  // namespace

int64_t MatmulShape::packed_b_size() const {
  return PanelLayout(depth, columns).size();
}

void MatmulShape::pack_b(const float* b, float* packed, const Parallel& parallel) const {
  const MatrixView matrix{b, depth, columns, transpose_b ? 1 : columns, transpose_b ? depth : 1};
  pack_matrix(matrix, scale, packed, parallel);
}

int64_t MatmulShape::workspace_size(int32_t threads) const {
  if (threads_take_whole_products(*this, threads)) {
    return scratch_size(*this) * threads;
  }
  const Gemm product{.grid = RowGrid::matrix(rows, depth, depth), .columns = columns};
  return scratch_size(*this) + product.workspace_size(threads);
}

void matmul(const MatmulShape& shape, const MatmulOperands& operands, const Parallel& parallel) {
  const int64_t products = shape.pairs.size();
  if (!threads_take_whole_products(shape, parallel.threads())) {
    for (int64_t index = 0; index < products; ++index) {
      multiply_pair(shape, operands, index, operands.workspace, parallel);
    }
    return;
  }
  const int64_t scratch = scratch_size(shape);
  parallel.for_each(products, [&](int64_t index, int32_t worker) {
    multiply_pair(shape, operands, index, operands.workspace + worker * scratch, Parallel());
  });
}

}  // namespace mini_infer::cpu
