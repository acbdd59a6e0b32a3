// How a warp reads its share of a matrix of weights, far ahead of using it.
#pragma once

#include "kernels/cuda/device/bits.cuh"
#include "kernels/cuda/device/launch.cuh"
#include "kernels/cuda/device/tensor_core.cuh"
#include "kernels/cuda/products/few_rows.h"

namespace mini_infer::cuda {

// A tile is the 16 columns of W that are the left operand of one tensor-core instruction. A lane
// works on two of them, one from each half. With a gate, those two make one result.
struct ColumnTiles {
  static constexpr int kHalf = 8;

  int columns;
  bool is_gated;

  __host__ __device__ explicit ColumnTiles(const FewRowsLinear& layer)
      : columns(layer.columns), is_gated(layer.is_gated) {}

  __host__ __device__ int width() const { return is_gated ? kHalf : 2 * kHalf; }
  __host__ __device__ int count() const { return (columns - 1) / width() + 1; }

  // Past the end, the last column is repeated.
  __device__ int64_t column_of_weights(int tile, int half, int place) const {
    const int first = tile * width() + place;
    return is_gated ? min(first, columns - 1) + int64_t{half} * columns
                    : min(first + half * kHalf, columns - 1);
  }
};

// What a warp multiplies in one step: a lane has 16 bytes from each of its two columns.
template <int kBits>
struct WeightPieces {
  static constexpr int kLaneDepth = 128 / kBits;
  static constexpr int kDepth = 4 * kLaneDepth;

  uint4 bits[2][kWarpSize];

  __device__ Vector<uint32_t, 4> words(int half) const {
    return load_raw<4>(reinterpret_cast<const uint32_t*>(&bits[half][threadIdx.x % kWarpSize]));
  }
};

template <int kBits>
struct ScaledPieces : WeightPieces<kBits> {
  float scales[2][kWarpSize];
  float zero_points[2][kWarpSize];
};

template <int kBits>
using Pieces = std::conditional_t<kBits == 16, WeightPieces<kBits>, ScaledPieces<kBits>>;

// Enough to keep the memory busy, and few enough for two blocks on a multiprocessor.
inline constexpr int kStages = 4;

// A block takes every gridDim.x-th tile, and its warps take that tile's steps in turn. Each lane
// reads back only what it has copied itself, so the ring needs no barrier.
template <int kBits>
class WeightStream {
 public:
  using Stage = Pieces<kBits>;

  __device__ WeightStream(const FewRowsLinear& layer, Stage* ring)
      : layer_(layer),
        tiles_(layer),
        tile_count_(tiles_.count()),
        ring_(ring),
        depth_(layer.depth) {
    if constexpr (kBits != 16) {
      // A block that is no power of two is the whole depth.
      block_shift_ = ceil_log2(layer.packed.block_size);
    }
    start_tile(blockIdx.x);
#pragma unroll 1
    for (int stage = 0; stage < kStages - 1; ++stage) {
      request();
    }
  }

  __device__ static int first_step() { return threadIdx.x / kWarpSize * Stage::kDepth; }
  __device__ static int step_stride() { return blockDim.x / kWarpSize * Stage::kDepth; }

  // Where the lane's piece lies in a step.
  __device__ static int lane_offset() { return threadIdx.x % 4 * Stage::kLaneDepth; }

  // The stage stays valid until the next call.
  __device__ const Stage& next() {
    request();
    wait_for_copies<kStages - 1>();
    return ring_[requested_ % kStages];
  }

 private:
  __device__ const uint8_t* all_bits() const {
    return kBits == 16 ? static_cast<const uint8_t*>(layer_.weights) : layer_.packed.codes;
  }

  __device__ void start_tile(int tile) {
    tile_ = tile;
    step_ = first_step();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int64_t column = tiles_.column_of_weights(tile, half, threadIdx.x % kWarpSize / 4);
      columns_[half] = all_bits() + column * (depth_ / 8 * kBits);
      first_blocks_[half] = column * (((depth_ - 1) >> block_shift_) + 1);
    }
  }

  // What lies past the depth arrives as zeros.
  __device__ void request() {
    Stage& stage = ring_[requested_++ % kStages];
    if (tile_ < tile_count_) {
      const int lane = threadIdx.x % kWarpSize;
      const bool is_present = step_ + lane_offset() < depth_;
      const int k = is_present ? step_ + lane_offset() : 0;

#pragma unroll
      for (int half = 0; half < 2; ++half) {
        stream_async(&stage.bits[half][lane], columns_[half] + k / 8 * kBits, is_present);
        if constexpr (kBits != 16) {
          const int64_t block = first_blocks_[half] + (k >> block_shift_);
          copy_word_async(&stage.scales[half][lane], layer_.packed.scales + block);
          if (layer_.packed.zero_points != nullptr) {
            copy_word_async(&stage.zero_points[half][lane], layer_.packed.zero_points + block);
          }
        }
      }

      step_ += step_stride();
      if (step_ >= depth_) {
        start_tile(tile_ + gridDim.x);
      }
    }
    commit_copies();
  }

  const FewRowsLinear& layer_;
  ColumnTiles tiles_;
  int tile_count_;
  Stage* ring_;
  int depth_;
  int block_shift_ = 0;

  // Of the next request.
  unsigned requested_ = 0;
  int tile_;
  int step_;
  const uint8_t* columns_[2];
  int64_t first_blocks_[2];
};

}  // namespace mini_infer::cuda
