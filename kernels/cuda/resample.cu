#include "kernels/cuda/resample.h"

#include "kernels/cuda/device/indexer.cuh"
#include "kernels/cuda/device/numeric.cuh"

namespace mini_infer::cuda {
namespace {

template <typename T, int N>
__global__ void resample_kernel(int vectors, Divisor inner, Divisor outputs, int length, int count,
                                const Tap* taps, const T* x, T* y) {
  wait_for_previous_kernel();
  if (global_thread_index() >= vectors) {
    return;
  }
  int outer = global_thread_index() * N;
  const int column = inner.split(outer);
  taps += outputs.split(outer) * count;

  Vector<float, N> sums = {};
  for (int i = 0; i < count; ++i) {
    const Tap tap = taps[i];
    const Vector<float, N> values =
        load<N>(x + (outer * length + tap.index) * inner.value() + column);
#pragma unroll
    for (int lane = 0; lane < N; ++lane) {
      // An infinity that has no weight must not make a NaN.
      sums[lane] += tap.weight != 0 ? tap.weight * values[lane] : 0;
    }
  }
  store(y + global_thread_index() * N, sums);
}

}  // namespace

void resample(Type type, const AxisSplit& input, const TapTable& table, const void* x, void* y,
              cudaStream_t stream) {
  to_index(input.outer * input.length * input.inner);
  to_index(table.outputs * table.count);
  dispatch_float(type, [&]<typename T>(T) {
    const bool wide = input.inner % kLanes<T> == 0 && is_aligned(x) && is_aligned(y);
    const int vectors =
        to_index(input.outer * table.outputs * input.inner) / (wide ? kLanes<T> : 1);
    launch(wide ? resample_kernel<T, kLanes<T>> : resample_kernel<T, 1>, thread_per_item(vectors),
           stream, vectors, Divisor(input.inner), Divisor(table.outputs), to_index(input.length),
           to_index(table.count), table.taps, static_cast<const T*>(x), static_cast<T*>(y));
  });
}

}  // namespace mini_infer::cuda
