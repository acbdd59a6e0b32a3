// How a recurrent layer is divided among warps, and laid out in the workspace.
#pragma once

#include "kernels/cuda/device/launch.cuh"
#include "kernels/cuda/device/numeric.cuh"
#include "kernels/cuda/sequence/recurrence.h"

namespace mini_infer::cuda::recurrent {

constexpr int kWarpUnits = 8;
constexpr int kTileItems = 8;
constexpr int kMostWarps = 12;

// A chunk is a vector for each lane: eight rows of the weights or the state, four vectors deep.
constexpr int kChunkBytes = kWarpSize * kVectorBytes;
constexpr int kChunkVectors = 4;

constexpr int kLineBytes = 128;

struct Problem {
  Recurrence layer;
  RecurrenceBuffers buffers;
  int rows;    // of a chunk of weights: one for each gate, which the tensor cores take in pairs
  int chunks;  // along the state
  int warps;   // along the units
  int tiles;   // along the batch

  Problem(const Recurrence& layer, const RecurrenceBuffers& buffers)
      : layer(layer),
        buffers(buffers),
        rows(is_16_bit_float(layer.type) ? ceil_div(layer.cell, 2) * 2 : int{layer.cell}),
        chunks(ceil_div(layer.hidden * size_of(layer.type), kChunkVectors * kVectorBytes)),
        warps(ceil_div(layer.hidden, kWarpUnits)),
        tiles(ceil_div(layer.batch, kTileItems)) {}

  // A GRU that resets before the product needs two products a step, one after the other.
  __host__ __device__ int rounds_per_step() const {
    return layer.cell == Recurrence::kGru && !layer.linear_before_reset ? 2 : 1;
  }

  __host__ __device__ int rounds() const { return layer.steps * rounds_per_step(); }

  __device__ int step_of(int round) const { return rounds_per_step() == 2 ? round / 2 : round; }

  // The workspace has the weights as [direction, warp, chunk, row], then the shared state twice,
  // for even and odd rounds, a counter for each direction and tile, and h and c in fp32.
  __host__ __device__ int64_t weights_bytes() const {
    return int64_t{layer.directions} * warps * chunks * rows * kChunkBytes;
  }

  __host__ __device__ int64_t shared_state_bytes() const {
    return int64_t{layer.directions} * tiles * chunks * kChunkBytes;
  }

  __device__ uint4* arranged_weights() const { return static_cast<uint4*>(buffers.workspace); }

  __device__ char* shared_state(int parity, int direction, int tile) const {
    return static_cast<char*>(buffers.workspace) + weights_bytes() + parity * shared_state_bytes() +
           (int64_t{direction} * tiles + tile) * chunks * kChunkBytes;
  }

  __host__ __device__ int64_t counters_bytes() const {
    return int64_t{layer.directions} * tiles * kLineBytes;
  }

  __device__ unsigned* counter(int direction, int tile) const {
    return reinterpret_cast<unsigned*>(shared_state(2, 0, 0) +
                                       (direction * tiles + tile) * kLineBytes);
  }

  __device__ float2* exact_state() const {
    return reinterpret_cast<float2*>(shared_state(2, 0, 0) + counters_bytes());
  }

  // Where an item's units start in a tensor that has `steps` states for each direction.
  __device__ int64_t offset_of(int direction, int item, int time = 0, int steps = 1) const {
    const int64_t slot = int64_t{time} * layer.directions + direction;
    return layer.hidden * (layer.batch_first ? int64_t{item} * steps * layer.directions + slot
                                             : slot * layer.batch + item);
  }
};

template <typename T>
__device__ int place_in_tile(int item, int unit) {
  const int vector = unit / kLanes<T>;
  const int lane = item % kTileItems * kChunkVectors + vector % kChunkVectors;
  return (vector / kChunkVectors * kWarpSize + lane) * kLanes<T> + unit % kLanes<T>;
}

template <typename T>
__device__ float read_or_zero(const void* data, int64_t offset) {
  return data != nullptr ? static_cast<float>(static_cast<const T*>(data)[offset]) : 0;
}

template <typename T>
__device__ void write_if_wanted(void* data, int64_t offset, float value) {
  if (data != nullptr) {
    static_cast<T*>(data)[offset] = value;
  }
}

// A block has warps for several groups of units along y, and for several tiles along z. The grid
// has the tiles along x, the directions along y and the units along z.
struct Place {
  int direction = blockIdx.y;
  int tile = blockIdx.x * blockDim.z + threadIdx.z;
  int warp = blockIdx.z * blockDim.y + threadIdx.y;
  int unit = warp * kWarpUnits + threadIdx.x / kChunkVectors;
  int quarter = threadIdx.x % kChunkVectors;
  int first_item = tile * kTileItems + 2 * quarter;
};

}  // namespace mini_infer::cuda::recurrent
