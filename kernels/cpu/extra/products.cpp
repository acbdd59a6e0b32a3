#include "kernels/cpu/extra/products.h"

namespace mini_infer::cpu {
namespace {

// The tokens that chose a group are collected into one matrix, for one product.
template <typename T>
void multiply_group(const GroupedMatmul<T>& product, int64_t group,
                    const std::vector<int64_t>& slots, const Parallel& parallel) {
  const int64_t depth = product.depth;
  const int64_t columns = product.columns;
  const MatmulShape shape{.rows = std::ssize(slots),
                          .depth = depth,
                          .columns = columns,
                          .transpose_b = product.transpose_weights};
  std::vector<T> tokens(shape.rows * depth);
  std::vector<T> results(shape.rows * columns);
  std::vector<float> workspace(shape.workspace_size(parallel.threads()));

  for (int64_t row = 0; row < shape.rows; ++row) {
    std::copy_n(product.tokens + slots[row] / product.choices_per_token * depth, depth,
                tokens.data() + row * depth);
    if (product.bias != nullptr) {
      std::copy_n(product.bias + group * columns, columns, results.data() + row * columns);
    }
  }
  add_matmul(shape, tokens.data(), product.weights + group * depth * columns, results.data(),
             workspace.data(), parallel);
  for (int64_t row = 0; row < shape.rows; ++row) {
    std::copy_n(results.data() + row * columns, columns, product.output + slots[row] * columns);
  }
}

}  // namespace

template <typename T>
void add_matmul(const MatmulShape& shape, const T* a, const T* b, T* output, void* workspace,
                const Parallel& parallel) {
  if constexpr (std::is_same_v<T, float>) {
    matmul(shape, {a, b, output, {.residual = output}, static_cast<float*>(workspace)}, parallel);
  } else {
    add_matmul_of_doubles(shape, a, b, output, parallel);
  }
}

template <typename T>
void grouped_matmul(const GroupedMatmul<T>& product, const Parallel& parallel) {
  std::vector<std::vector<int64_t>> slots(product.groups);
  for (int64_t slot = 0; slot < std::ssize(product.choices); ++slot) {
    slots[product.choices[slot]].push_back(slot);
  }
  for (int64_t group = 0; group < product.groups; ++group) {
    if (!slots[group].empty()) {
      multiply_group(product, group, slots[group], parallel);
    }
  }
}

template void add_matmul(const MatmulShape&, const float*, const float*, float*, void*,
                         const Parallel&);
template void add_matmul(const MatmulShape&, const double*, const double*, double*, void*,
                         const Parallel&);
template void grouped_matmul(const GroupedMatmul<float>&, const Parallel&);
template void grouped_matmul(const GroupedMatmul<double>&, const Parallel&);

}  // namespace mini_infer::cpu
