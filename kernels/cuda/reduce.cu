#include "kernels/cuda/reduce.h"

#include <algorithm>
#include <bit>

#include "kernels/cuda/device/activation.cuh"
#include "kernels/cuda/device/indexer.cuh"

namespace mini_infer::cuda {
namespace {

template <typename T>
T identity_of(Reduction reduction) {
  using Limits = std::numeric_limits<T>;
  switch (reduction) {
    case Reduction::kMax:
    case Reduction::kLogSumExp:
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

// log(exp(a) + exp(b)). Equal infinities have no difference.
__device__ __noinline__ float add_exponents(float a, float b) {
  return maximum(a, b) + log1pf(a == b ? 1 : expf(-fabsf(a - b)));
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
    case Reduction::kLogSumExp:
      return add_exponents(a, b);
    default:
      return a + b;
  }
}

template <typename T>
__device__ T finish(Reduction reduction, T total, int terms) {
  if (reduction == Reduction::kMean) {
    return std::is_integral_v<T> && terms == 0 ? T{0} : total / static_cast<T>(terms);
  }
  if (reduction == Reduction::kLogSum) {
    return logf(total);
  }
  using Real = std::conditional_t<std::is_integral_v<T>, double, float>;
  return reduction == Reduction::kL2 ? static_cast<T>(sqrt(static_cast<Real>(total))) : total;
}

constexpr int kThreads = 512;

// `workers` threads share each vector of outputs. Neighbouring threads read neighbouring elements,
// so they are workers of one output when the innermost axis is reduced, and of several otherwise.
struct Team {
  int vectors;
  int terms;
  int workers;
  bool workers_are_adjacent;
};

template <typename T, int N>
__global__ void __launch_bounds__(kThreads)
    reduce_kernel(Reduction reduction, Team team, Indexer<1> kept, Indexer<1> reduced,
                  Compute<T> identity, const T* x, T* y) {
  using Values = Vector<Compute<T>, N>;
  __shared__ Values partials[kThreads];
  const int thread = threadIdx.x;
  const int slots = kThreads / team.workers;
  const int worker = team.workers_are_adjacent ? thread % team.workers : thread / slots;
  const int slot = team.workers_are_adjacent ? thread / team.workers : thread % slots;
  const int vector = blockIdx.x * slots + slot;
  wait_for_previous_kernel();

  Values total;
  transform(total, [=](auto) { return identity; });
  const auto add = [&](const Values& values) {
#pragma unroll
    for (int lane = 0; lane < N; ++lane) {
      total[lane] = merge(reduction, total[lane], values[lane]);
    }
  };

  constexpr int kInFlight = 4;
  const T* source = x + kept(min(vector, team.vectors - 1) * N).of[0];
  for (int64_t first = worker; first < team.terms; first += kInFlight * team.workers) {
    Values terms[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      terms[i] =
          load<N>(source + reduced(min(first + i * team.workers, team.terms - int64_t{1})).of[0]);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * team.workers < team.terms) {
        transform(terms[i], [=](auto value) { return term_of(reduction, value); });
        add(terms[i]);
      }
    }
  }

  const int worker_stride = team.workers_are_adjacent ? 1 : slots;
  for (int half = team.workers / 2; half > 0; half /= 2) {
    if (worker >= half && worker < 2 * half) {
      partials[thread] = total;
    }
    __syncthreads();
    if (worker < half) {
      add(partials[thread + half * worker_stride]);
    }
  }
  if (worker == 0 && vector < team.vectors) {
    transform(total, [=](auto value) { return finish(reduction, value, team.terms); });
    store(y + vector * N, total);
  }
}

// Enough workers to fill the device, as long as each has a few terms and reads whole sectors.
Team form_team(int vectors, int terms, bool workers_are_adjacent, size_t vector_bytes) {
  constexpr int kTermsPerWorker = 4;
  constexpr int kThreadsToFillDevice = 1 << 17;
  constexpr int kSectorBytes = 32;
  const int fewest = workers_are_adjacent ? kWarpSize : 1;
  const int most = workers_are_adjacent ? kThreads : kThreads * vector_bytes / kSectorBytes;
  const int wanted = std::max(kThreadsToFillDevice / std::max(vectors, 1), fewest);
  const int workers = std::clamp(std::min(wanted, terms / kTermsPerWorker), 1, most);
  return {vectors, terms, static_cast<int>(std::bit_ceil<unsigned>(workers)), workers_are_adjacent};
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

  const int outputs = to_index(element_count(kept_shape));
  const int terms = to_index(element_count(reduced_shape));

  dispatch_number(type, [&]<typename T>(T) {
    constexpr int kWidth = sizeof(T) == 2 ? 4 : 1;
    const bool wide = kept_walk.has_runs(0, kWidth) && is_aligned(x) && is_aligned(y);
    const int lanes = wide ? kWidth : 1;
    const Team team =
        form_team(outputs / lanes, terms, reduced_walk.inner_stride(0) == 1, lanes * sizeof(T));
    launch(wide ? reduce_kernel<T, kWidth> : reduce_kernel<T, 1>,
           {dim3(ceil_div(team.vectors, kThreads / team.workers)), dim3(kThreads)}, stream,
           reduction, team, Indexer<1>(kept_walk), Indexer<1>(reduced_walk),
           identity_of<Compute<T>>(reduction), static_cast<const T*>(x), static_cast<T*>(y));
  });
}

}  // namespace mini_infer::cuda
