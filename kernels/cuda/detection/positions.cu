#include <algorithm>

#include "kernels/cuda/detection/positions.h"
#include "kernels/cuda/device/warp.cuh"

namespace mini_infer::cuda {
namespace {

struct Sums {
  int before;  // of the earlier threads
  int total;
};

__device__ Sums sum_in_block(int value) {
  __shared__ int of_warps[kBlockThreads / kWarpSize];
  const int lane = threadIdx.x % kWarpSize;
  const int warp = threadIdx.x / kWarpSize;

  int running = value;
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const int earlier = __shfl_up_sync(kWholeWarp, running, distance);
    running += lane >= distance ? earlier : 0;
  }
  if (lane == kWarpSize - 1) {
    of_warps[warp] = running;
  }
  __syncthreads();

  Sums sums{running - value, 0};
#pragma unroll
  for (int other = 0; other < kBlockThreads / kWarpSize; ++other) {
    sums.before += other < warp ? of_warps[other] : 0;
    sums.total += of_warps[other];
  }
  __syncthreads();
  return sums;
}

__global__ void accumulate_kernel(int* counts, int parts) {
  wait_for_previous_kernel();
  int total = 0;
  for (int first = 0; first < parts; first += kBlockThreads) {
    const int part = first + threadIdx.x;
    const Sums sums = sum_in_block(part < parts ? counts[part] : 0);
    if (part < parts) {
      counts[part] = total + sums.before;
    }
    total += sums.total;
  }
  if (threadIdx.x == 0) {
    counts[parts] = total;
  }
}

// Each block has a part of the elements.
struct Elements {
  const void* data;
  int bytes;
  uint64_t value_bits;  // All but a float's sign.
  int count;
  int parts;
  int part_length;
  int rank;
  int sizes[NonZero::kMostAxes];

  explicit Elements(const NonZero& search)
      : data(search.x),
        bytes(size_of(search.type)),
        value_bits(is_float(search.type) ? (uint64_t{1} << (8 * bytes - 1)) - 1 : UINT64_MAX),
        count(to_index(element_count(search.shape))),
        parts(std::clamp<int>(ceil_div(count, 2 * kBlockThreads), 1, NonZero::kMostParts)),
        part_length(ceil_div(count, parts)),
        rank(search.shape.size()) {
    std::copy(search.shape.begin(), search.shape.end(), sizes);
  }

  __device__ int64_t first() const { return int64_t{part_length} * blockIdx.x; }

  __device__ bool is_set(int in_part) const {
    const int64_t index = first() + in_part;
    if (in_part >= part_length || index >= count) {
      return false;
    }
    const uint64_t bits = bytes == 1   ? static_cast<const uint8_t*>(data)[index]
                          : bytes == 2 ? static_cast<const uint16_t*>(data)[index]
                          : bytes == 4 ? static_cast<const uint32_t*>(data)[index]
                                       : static_cast<const uint64_t*>(data)[index];
    return (bits & value_bits) != 0;
  }
};

__global__ void count_kernel(Elements elements, int* counts) {
  wait_for_previous_kernel();
  int count = 0;
  for (int in_part = threadIdx.x; in_part < elements.part_length; in_part += kBlockThreads) {
    count += elements.is_set(in_part);
  }
  if (const Sums sums = sum_in_block(count); threadIdx.x == 0) {
    counts[blockIdx.x] = sums.total;
  }
}

__global__ void write_kernel(const __grid_constant__ Elements elements, const int* starts,
                             int64_t* coordinates) {
  wait_for_previous_kernel();
  const int64_t total = starts[elements.parts];
  const int end = starts[blockIdx.x + 1];

  for (int place = starts[blockIdx.x], in_part = threadIdx.x; place < end;
       in_part += kBlockThreads) {
    const bool is_set = elements.is_set(in_part);
    const Sums sums = sum_in_block(is_set);
    int rest = elements.first() + in_part;
    for (int axis = elements.rank - 1; is_set && axis >= 0; --axis) {
      coordinates[axis * total + place + sums.before] = rest % elements.sizes[axis];
      rest /= elements.sizes[axis];
    }
    place += sums.total;
  }
}

}  // namespace

int64_t accumulate_counts(int* counts, int64_t parts, cudaStream_t stream) {
  launch(accumulate_kernel, {dim3(1), dim3(kBlockThreads)}, stream, counts, to_index(parts));

  int total = 0;
  check(cudaMemcpyAsync(&total, counts + parts, sizeof(total), cudaMemcpyDeviceToHost, stream),
        "copying a count");
  check(cudaStreamSynchronize(stream), "work on the GPU");
  return total;
}

int64_t count_non_zero(const NonZero& search, cudaStream_t stream) {
  const Elements elements(search);
  int* counts = static_cast<int*>(search.workspace);
  launch(count_kernel, {dim3(elements.parts), dim3(kBlockThreads)}, stream, elements, counts);
  return accumulate_counts(counts, elements.parts, stream);
}

void write_non_zero(const NonZero& search, int64_t* coordinates, cudaStream_t stream) {
  const Elements elements(search);
  launch(write_kernel, {dim3(elements.parts), dim3(kBlockThreads)}, stream, elements,
         static_cast<const int*>(search.workspace), coordinates);
}

}  // namespace mini_infer::cuda
