#include "kernels/cuda/device/activation.cuh"
#include "kernels/cuda/device/indexer.cuh"
#include "kernels/cuda/elementwise.h"

namespace mini_infer::cuda {
namespace {

template <typename T, int N>
__global__ void bias_activation_kernel(Activation activation, int vectors, Divisor channels,
                                       const T* x, const T* bias, const T* residual, T* y) {
  wait_for_previous_kernel();
  if (global_thread_index() >= vectors) {
    return;
  }
  const int offset = global_thread_index() * N;
  Vector<float, N> values = load<N>(x + offset);
  if (bias != nullptr) {
    int position = offset;
    values += load<N>(bias + channels.split(position));
  }
  if (residual != nullptr) {
    values += load<N>(residual + offset);
  }
  activate<T>(activation, values);
  store(y + offset, values);
}

}  // namespace

void bias_activation(const Activation& activation, Type type, int64_t count, int64_t channels,
                     const void* x, const void* bias, const void* residual, void* y,
                     cudaStream_t stream) {
  dispatch_float(type, [&]<typename T>(T) {
    const bool wide = (bias != nullptr ? channels : count) % kLanes<T> == 0 && is_aligned(x) &&
                      is_aligned(bias) && is_aligned(residual) && is_aligned(y);
    const int vectors = to_index(count) / (wide ? kLanes<T> : 1);
    launch(wide ? bias_activation_kernel<T, kLanes<T>> : bias_activation_kernel<T, 1>,
           thread_per_item(vectors), stream, activation, vectors, Divisor(channels),
           static_cast<const T*>(x), static_cast<const T*>(bias), static_cast<const T*>(residual),
           static_cast<T*>(y));
  });
}

}  // namespace mini_infer::cuda
