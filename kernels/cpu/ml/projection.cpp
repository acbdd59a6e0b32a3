#include "kernels/cpu/ml/projection.h"

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/packing.h"

namespace mini_infer::cpu {

Projection::Projection(std::span<const float> vectors, std::vector<float> offsets)
    : features_(std::ssize(vectors) / std::ssize(offsets)), offsets_(std::move(offsets)) {
  packed_.resize(PanelLayout(features_, size()).size());
  pack_matrix({vectors.data(), features_, size(), 1, features_}, 1, packed_.data(), {});
}

void Projection::apply(const float* x, int64_t rows, float* y, const Parallel& parallel) const {
  gemm({.a = x,
        .grid = RowGrid::matrix(rows, features_, features_),
        .packed_b = packed_.data(),
        .columns = size(),
        .output = y,
        .output_stride = size(),
        .epilogue = {.bias = offsets_.data()}},
       parallel);
}

}  // namespace mini_infer::cpu
