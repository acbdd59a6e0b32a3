// Packing the weights of convolutions and linear layers.
#pragma once

#include "plugin_packs/common/cuda/tensors.h"

namespace mini_infer::cuda_packs {

// A dense tensor seen as `count` matrices.
struct Matrices {
  int64_t count;
  int64_t rows;
  int64_t columns;
};

template <class To, class From>
void transpose_matrices(const Call& call, const Matrices& shape, const From* source,
                        To* destination) {
  // A task takes a band of columns, so that it reads whole cache lines and writes few at a time.
  constexpr int64_t kBand = 32;
  const int64_t bands = cuda::ceil_div(shape.columns, kBand);
  call.parallel_for(shape.count * bands, [&](int64_t task, int /*worker*/) {
    const int64_t start = task / bands * shape.rows * shape.columns;
    const int64_t first = task % bands * kBand;
    const int64_t last = std::min(first + kBand, shape.columns);
    for (int64_t row = 0; row < shape.rows; ++row) {
      for (int64_t column = first; column < last; ++column) {
        destination[start + column * shape.rows + row] =
            saturate<To>(source[start + row * shape.columns + column]);
      }
    }
  });
}

// A constant input on the device, in the output's type, with each of its matrices transposed.
inline const void* pack_transposed(const Setup& setup, int input, const Matrices& shape) {
  const DataType dtype = setup.output().dtype();
  const std::string packing =
      concat(dtype, " transposed ", shape.count, "x", shape.rows, "x", shape.columns);
  const void* packed = nullptr;
  Floats::visit(dtype, [&]<class To>(TypeTag<To>) {
    const int64_t count = shape.count * shape.rows * shape.columns;
    packed = setup.pack<To>(input, packing, count, [&](To* destination) {
      const Tensor original = setup.original(input);
      Floats::visit(original.dtype(), [&]<class From>(TypeTag<From>) {
        transpose_matrices(setup, shape, original.data<From>(), destination);
      });
    });
  });
  return packed;
}

// A linear layer's weights as [N, K], the order that the tensor cores read fastest.
inline const void* pack_linear_weights(const Setup& setup, int input, bool is_transposed) {
  const Tensor weights = setup.input(input);
  return pack_transposed(setup, input,
                         is_transposed ? Matrices{weights.dim(0), weights.dim(1), 1}
                                       : Matrices{1, weights.dim(0), weights.dim(1)});
}

}  // namespace mini_infer::cuda_packs
