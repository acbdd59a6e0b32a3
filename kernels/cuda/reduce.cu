#include "kernels/cuda/reduce.h"

#include <algorithm>
#include <bit>

#include "kernels/cuda/device/indexer.cuh"
#include "kernels/cuda/device/numeric.cuh"

namespace mini_infer::cuda {
namespace {

template <typename T>
T identity_of(Reduction reduction) {
  using Limits = std::numeric_limits<T>;
  switch (reduction) {
    case Reduction::kMax:
      return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    case Reduction::kMin:
      return Limits::has_infinity ? Limits::infinity() : Limits::max();
    case Reduction::kProduct:
      return 1;
    default:
      return 0;
  }
}

template <typename T>
__device__ T term_of(Reduction reduction, T x) {
  if (reduction == Reduction::kSumOfSquares || reduction == Reduction::kL2) {
    return x * x;
  }
  return reduction == Reduction::kL1 && x < 0 ? -x : x;
}

template <typename T>
__device__ T merge(Reduction reduction, T a, T b) {
  switch (reduction) {
    case Reduction::kMax:
      return maximum(a, b);
    case Reduction::kMin:
      return minimum(a, b);
    case Reduction::kProduct:
      return a * b;
    default:
      return a + b;
  }
}

template <typename T>
__device__ T finish(Reduction reduction, T total, int terms) {
  if (reduction == Reduction::kMean) {
    return std::is_integral_v<T> && terms == 0 ? T{0} : total / static_cast<T>(terms);
  }
  return reduction == Reduction::kL2 ? static_cast<T>(sqrt(static_cast<double>(total))) : total;
}

// `workers` threads share each output. Neighbouring threads read neighbouring elements, so they
// are workers of one output when the innermost axis is reduced, and of different ones otherwise.
struct Team {
  int outputs;
  int terms;
  int workers;
  bool workers_are_adjacent;
};

template <typename T>
__global__ void reduce_kernel(Reduction reduction, Team team, Indexer<1> kept, Indexer<1> reduced,
                              Compute<T> identity, const T* x, T* y) {
  __shared__ Compute<T> partials[kBlockThreads];
  wait_for_previous_kernel();
  const int thread = threadIdx.x;
  const int slots = kBlockThreads / team.workers;
  const int worker = team.workers_are_adjacent ? thread % team.workers : thread / slots;
  const int slot = team.workers_are_adjacent ? thread / team.workers : thread % slots;
  const int output = blockIdx.x * slots + slot;

  Compute<T> total = identity;
  if (output < team.outputs) {
    const T* source = x + kept(output).of[0];
#pragma unroll 2
    for (int term = worker; term < team.terms; term += team.workers) {
      total = merge(reduction, total, term_of<Compute<T>>(reduction, source[reduced(term).of[0]]));
    }
  }

  const int worker_stride = team.workers_are_adjacent ? 1 : slots;
  for (int half = team.workers / 2; half > 0; half /= 2) {
    if (worker >= half && worker < 2 * half) {
      partials[thread] = total;
    }
    __syncthreads();
    if (worker < half) {
      total = merge(reduction, total, partials[thread + half * worker_stride]);
    }
  }
  if (worker == 0 && output < team.outputs) {
    y[output] = static_cast<T>(finish(reduction, total, team.terms));
  }
}

}  // namespace

void reduce(Reduction reduction, Type type, const Shape& shape, const std::vector<bool>& reduced,
            const void* x, void* y, cudaStream_t stream) {
  Shape kept_shape = shape;
  Shape reduced_shape = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    (reduced[axis] ? kept_shape : reduced_shape)[axis] = 1;
  }
  const Walk<1> kept_walk(kept_shape, {dense_strides(shape)});
  const Walk<1> reduced_walk(reduced_shape, {dense_strides(shape)});

  Team team;
  team.outputs = to_index(element_count(kept_shape));
  team.terms = to_index(element_count(reduced_shape));
  team.workers_are_adjacent = reduced_walk.inner_stride(0) == 1;
  constexpr int kTermsPerWorker = 4;
  const int most_workers = team.workers_are_adjacent ? kBlockThreads : kBlockThreads / 16;
  team.workers = std::bit_ceil<unsigned>(std::clamp(team.terms / kTermsPerWorker, 1, most_workers));

  const Grid grid{dim3(ceil_div(team.outputs, kBlockThreads / team.workers)), dim3(kBlockThreads)};
  dispatch_number(type, [&]<typename T>(T) {
    launch(reduce_kernel<T>, grid, stream, reduction, team, Indexer<1>(kept_walk),
           Indexer<1>(reduced_walk), identity_of<Compute<T>>(reduction), static_cast<const T*>(x),
           static_cast<T*>(y));
  });
}

}  // namespace mini_infer::cuda
