#include "kernels/cuda/device/activation.cuh"
#include "kernels/cuda/device/launch.cuh"
#include "kernels/cuda/products/gate.h"

namespace mini_infer::cuda {
namespace {

// The count and the columns are in vectors.
template <typename T, int N>
__global__ void gate_kernel(Activation activation, int count, int columns, const T* x, T* y) {
  wait_for_previous_kernel();
  const int index = global_thread_index();
  if (index >= count) {
    return;
  }

  const T* first = x + (int64_t{index} + index / columns * columns) * N;
  Vector<float, N> values = load<N>(first);
  const Vector<float, N> factors = load<N>(first + columns * N);
  activate<T>(activation, values);
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    values[lane] *= factors[lane];
  }
  store(y + int64_t{index} * N, values);
}

}  // namespace

void gate_halves(const Activation& activation, Type type, int64_t rows, int64_t columns,
                 const void* x, void* y, cudaStream_t stream) {
  dispatch_float(type, [&]<typename T>(T) {
    const bool takes_vectors = columns % kLanes<T> == 0 && is_aligned(x) && is_aligned(y);
    const int lanes = takes_vectors ? kLanes<T> : 1;
    const int count = to_index(rows * columns) / lanes;
    launch(takes_vectors ? gate_kernel<T, kLanes<T>> : gate_kernel<T, 1>, thread_per_item(count),
           stream, activation, count, static_cast<int>(columns / lanes), static_cast<const T*>(x),
           static_cast<T*>(y));
  });
}

}  // namespace mini_infer::cuda
