#include "kernels/cuda/scan.h"

#include <algorithm>

#include "kernels/cuda/device/indexer.cuh"
#include "kernels/cuda/device/numeric.cuh"
#include "kernels/cuda/device/warp.cuh"

namespace mini_infer::cuda {
namespace {

struct Lines {
  int count;
  int length;
  Divisor inner;

  explicit Lines(const AxisSplit& shape)
      : count(to_index(shape.outer * shape.inner)),
        length(to_index(shape.length)),
        inner(shape.inner) {
    to_index(shape.outer * shape.length * shape.inner);
  }

  __device__ int offset(int line, int place) const {
    const int column = inner.split(line);
    return (line * length + place) * inner.value() + column;
  }
};

template <typename Value>
struct Candidate {
  Value value;
  int place;

  __device__ void challenge(const Extremum& wanted, Value other, int other_place) {
    const bool is_nan = value != value;
    const bool other_is_nan = other != other;
    const bool ties = other == value || (is_nan && other_is_nan);
    const bool wins = ties ? (other_place > place) == wanted.last_of_equals
                           : other_is_nan || (wanted.largest ? other > value : other < value);
    if (wins) {
      *this = {other, other_place};
    }
  }
};

// A block takes a line.
template <typename T>
__global__ void extremum_kernel(Lines lines, Extremum wanted, const T* x, int64_t* indices) {
  __shared__ Candidate<Compute<T>> of_warps[kWarpSize];
  wait_for_previous_kernel();
  Candidate<Compute<T>> best{static_cast<Compute<T>>(x[lines.offset(blockIdx.x, 0)]), 0};
  for (int place = threadIdx.x; place < lines.length; place += blockDim.x) {
    best.challenge(wanted, x[lines.offset(blockIdx.x, place)], place);
  }
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    best.challenge(wanted, __shfl_xor_sync(kWholeWarp, best.value, distance),
                   __shfl_xor_sync(kWholeWarp, best.place, distance));
  }
  if (threadIdx.x % kWarpSize == 0) {
    of_warps[threadIdx.x / kWarpSize] = best;
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int warp = 1; warp < blockDim.x / kWarpSize; ++warp) {
      best.challenge(wanted, of_warps[warp].value, of_warps[warp].place);
    }
    indices[blockIdx.x] = best.place;
  }
}

// A warp takes a line, 32 places at a time.
template <typename T>
__global__ void running_sum_kernel(Lines lines, RunningSum kind, const T* x, T* y) {
  wait_for_previous_kernel();
  const int line = blockIdx.x * (kBlockThreads / kWarpSize) + threadIdx.x / kWarpSize;
  const int lane = threadIdx.x % kWarpSize;
  const auto offset = [&](int turn) {
    return lines.offset(line, kind.backwards ? lines.length - 1 - turn : turn);
  };

  Compute<T> carried = 0;
  for (int first = 0; line < lines.count && first < lines.length; first += kWarpSize) {
    const int turn = first + lane;
    const int source = turn - kind.exclusive;
    Compute<T> sum = 0;
    if (source >= 0 && turn < lines.length) {
      sum = x[offset(source)];
    }
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const Compute<T> before = __shfl_up_sync(kWholeWarp, sum, distance);
      sum += lane >= distance ? before : 0;
    }
    sum += carried;
    carried = __shfl_sync(kWholeWarp, sum, kWarpSize - 1);
    if (turn < lines.length) {
      y[offset(turn)] = sum;
    }
  }
}

}  // namespace

void find_extremum(Type type, const AxisSplit& shape, const Extremum& wanted, const void* x,
                   int64_t* indices, cudaStream_t stream) {
  constexpr int64_t kPlacesPerWarp = 256;
  const Lines lines(shape);
  if (lines.length == 0) {
    throw Error("an empty axis has no largest or smallest element");
  }
  const int64_t warps = std::min<int64_t>(ceil_div(lines.length, kPlacesPerWarp), kWarpSize);
  dispatch_number(type, [&]<typename T>(T) {
    launch(extremum_kernel<T>, {dim3(lines.count), dim3(warps * kWarpSize)}, stream, lines, wanted,
           static_cast<const T*>(x), indices);
  });
}

void running_sum(Type type, const AxisSplit& shape, const RunningSum& kind, const void* x, void* y,
                 cudaStream_t stream) {
  const Lines lines(shape);
  const Grid grid{dim3(ceil_div(lines.count, kBlockThreads / kWarpSize)), dim3(kBlockThreads)};
  dispatch_number(type, [&]<typename T>(T) {
    launch(running_sum_kernel<T>, grid, stream, lines, kind, static_cast<const T*>(x),
           static_cast<T*>(y));
  });
}

}  // namespace mini_infer::cuda
