#include "kernels/cuda/device/indexer.cuh"
#include "kernels/cuda/device/numeric.cuh"
#include "kernels/cuda/elementwise.h"

namespace mini_infer::cuda {
namespace {

template <typename T>
__global__ void triangle_kernel(int count, Divisor rows, Divisor columns, Triangle triangle,
                                const T* x, T* y) {
  wait_for_previous_kernel();
  const int index = global_thread_index();
  if (index < count) {
    int matrix = index;
    const int column = columns.split(matrix);
    const int diagonal = column - rows.split(matrix);
    const bool kept =
        triangle.upper ? diagonal >= triangle.diagonal : diagonal <= triangle.diagonal;
    y[index] = kept ? x[index] : T{};
  }
}

}  // namespace

void keep_triangle(size_t element_size, const Triangle& triangle, const void* x, void* y,
                   cudaStream_t stream) {
  const int count = to_index(triangle.matrices * triangle.rows * triangle.columns);
  dispatch_size(element_size, [&]<typename T>(T) {
    launch(triangle_kernel<T>, thread_per_item(count), stream, count, Divisor(triangle.rows),
           Divisor(triangle.columns), triangle, static_cast<const T*>(x), static_cast<T*>(y));
  });
}

}  // namespace mini_infer::cuda
