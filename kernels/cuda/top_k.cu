#include "kernels/cuda/device/launch.cuh"
#include "kernels/cuda/device/numeric.cuh"
#include "kernels/cuda/top_k.h"

namespace mini_infer::cuda {
namespace {

__device__ bool is_larger(float a, float b) {
  return a > b || (isnan(a) && !isnan(b));
}

// An element's place is the number of those that come before it.
template <typename T>
__global__ void top_k_kernel(int count, TopK top) {
  wait_for_previous_kernel();
  const int position = global_thread_index();
  if (position >= count) {
    return;
  }
  const int inner = top.shape.inner;
  const int length = top.shape.length;
  const int index = position / inner % length;
  const T* line = static_cast<const T*>(top.x) + position - index * inner;
  const float own = line[index * inner];

  int place = 0;
  for (int other = 0; other < length; ++other) {
    const float rival = line[other * inner];
    const bool wins = top.largest ? is_larger(rival, own) : is_larger(own, rival);
    const bool loses = top.largest ? is_larger(own, rival) : is_larger(rival, own);
    place += wins || (!loses && other < index);
  }

  if (place < top.k) {
    const int64_t to = (position / inner / length * top.k + place) * inner + position % inner;
    static_cast<T*>(top.values)[to] = line[index * inner];
    if (top.indices != nullptr) {
      top.indices[to] = index;
    }
  }
}

}  // namespace

void top_k(const TopK& arguments, cudaStream_t stream) {
  const int count =
      to_index(arguments.shape.outer * arguments.shape.length * arguments.shape.inner);
  dispatch_float(arguments.type, [&]<typename T>(T) {
    launch(top_k_kernel<T>, thread_per_item(count), stream, count, arguments);
  });
}

}  // namespace mini_infer::cuda
