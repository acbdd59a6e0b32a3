#pragma once

#include "kernels/cuda/device/activation.cuh"
#include "kernels/cuda/products/convolution.h"
#include "kernels/cuda/products/tile_loader.cuh"

// A convolution as one matrix product, output pixels by output channels, made for latency. It
// fetches its weights while the previous kernel runs, and spreads a small product over the device
// by splitting its depth among the blocks of a cluster.
namespace mini_infer::cuda::split {

struct Problem {
  TiledOperands operands;
  Divisor column_tiles;
  int steps_per_split;
  int splits_log2;
  int sums_offset;  // of the partial sums, in bytes of shared memory
  bool weights_are_constant;
  Activation activation;
  ConvolutionBuffers buffers;
};

// Pads each row of partial sums against bank conflicts.
constexpr int sums_pitch(int columns) {
  return columns + 8;
}

// kChunked: the input channels are a multiple of 8, so that operands move in 16-byte chunks.
template <typename Element, int kTileRows, int kTileColumns, bool kIsChunked>
struct Config {
  using T = Element;
  static constexpr int kRows = kTileRows;
  static constexpr int kColumns = kTileColumns;
  static constexpr bool kChunked = kIsChunked;
  static constexpr int kThreads = threads_for(kRows);
  static constexpr int kStages = stages_for(kRows, kColumns);
  static constexpr int kStageLength = stage_bytes(kRows, kColumns) / sizeof(T);
  static constexpr int kSumsPitch = sums_pitch(kColumns);
};

// Each block of a cluster finishes a share of the tile's rows. All send it their partial sums for
// those rows; it adds them in a fixed order, then the bias and the residual, and stores chunks.
template <typename C>
class Finisher {
 public:
  using T = typename C::T;

  // Reads the bias and the residual at once, so that they arrive during the product.
  __device__ Finisher(const Problem& problem, int first_row, int first_column)
      : problem_(problem),
        share_(C::kRows >> problem.splits_log2),
        first_row_(first_row + blockIdx.z * share_),
        column_(first_column + threadIdx.x % kThreadsPerRow * kChunkLength) {
    const T* bias = static_cast<const T*>(problem.buffers.bias);
    const T* residual = static_cast<const T*>(problem.buffers.residual);
    if (bias != nullptr && column_ < problem.operands.columns) {
      bias_ = *reinterpret_cast<const uint4*>(bias + channel());
    }
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      if (residual != nullptr && is_stored(pass)) {
        residuals_[pass] = *reinterpret_cast<const uint4*>(residual + offset(pass));
      }
    }
  }

  __device__ void exchange(const SumFragment (&sums)[C::kColumns / 8], float* partials) const {
    const int lane = threadIdx.x % kWarpSize;
    wait_until_partials_are_free();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int tile_row = threadIdx.x / kWarpSize * 16 + half * 8 + lane / 4;
      const int slot = blockIdx.z * share_ + (tile_row & (share_ - 1));
      float* destination = partials + slot * C::kSumsPitch + lane % 4 * 2;
#if __CUDA_ARCH__ >= 900
      if (problem_.splits_log2 > 0) {
        const int owner = (tile_row << problem_.splits_log2) / C::kRows;
        destination = static_cast<float*>(__cluster_map_shared_rank(destination, owner));
      }
#endif
#pragma unroll
      for (int fragment = 0; fragment < C::kColumns / 8; ++fragment) {
        *reinterpret_cast<float2*>(destination + fragment * 8) = {sums[fragment][2 * half],
                                                                  sums[fragment][2 * half + 1]};
      }
    }
    wait_until_partials_arrive();
  }

  __device__ void store_share(float* partials) const {
    // Adding happens in place, which leaves one copy of the activations' code for all passes.
    float* own = partials + threadIdx.x % kThreadsPerRow * kChunkLength;
    if (problem_.buffers.residual != nullptr) {
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
        if (is_stored(pass)) {
          Values& values = *reinterpret_cast<Values*>(own + row(pass) * C::kSumsPitch);
          values += widen(residuals_[pass]);
        }
      }
    }
#pragma unroll 1
    for (int pass = 0; pass < kPasses && is_stored(pass); ++pass) {
      Values values = widen(bias_);
      for (int slot = row(pass); slot < C::kRows; slot += share_) {
        values += *reinterpret_cast<const Values*>(own + slot * C::kSumsPitch);
      }
      activate<T>(problem_.activation, values);
      store(static_cast<T*>(problem_.buffers.y) + offset(pass), values);
    }
  }

  // A block's shared memory may be written from outside only once it has started.
  __device__ static void announce_start([[maybe_unused]] const Problem& problem) {
#if __CUDA_ARCH__ >= 900
    if (problem.splits_log2 > 0) {
      __cluster_barrier_arrive_relaxed();
    }
#endif
  }

 private:
  using Values = Vector<float, kChunkLength>;
  static constexpr int kThreadsPerRow = C::kColumns / kChunkLength;
  static constexpr int kRowsPerPass = C::kThreads / kThreadsPerRow;
  static constexpr int kPasses = C::kRows / kRowsPerPass;

  __device__ static Values widen(const uint4& bits) {
    return convert_lanes<float>(reinterpret_cast<const Vector<T, kChunkLength>&>(bits));
  }

  __device__ static int row(int pass) { return threadIdx.x / kThreadsPerRow + pass * kRowsPerPass; }

  __device__ int channel() const { return blockIdx.y * problem_.operands.columns + column_; }

  __device__ int offset(int pass) const {
    return (first_row_ + row(pass)) * (problem_.operands.columns * gridDim.y) + channel();
  }

  __device__ bool is_stored(int pass) const {
    return row(pass) < share_ && first_row_ + row(pass) < problem_.operands.rows &&
           column_ < problem_.operands.columns;
  }

  // A cluster's partial sums have memory of their own; a lone block's replace its tiles.
  __device__ void wait_until_partials_are_free() const {
#if __CUDA_ARCH__ >= 900
    if (problem_.splits_log2 > 0) {
      return __cluster_barrier_wait();
    }
#endif
    __syncthreads();
  }

  __device__ void wait_until_partials_arrive() const {
#if __CUDA_ARCH__ >= 900
    if (problem_.splits_log2 > 0) {
      __cluster_barrier_arrive();
      return __cluster_barrier_wait();
    }
#endif
    __syncthreads();
  }

  const Problem& problem_;
  int share_;
  int first_row_;
  int column_;
  uint4 bias_ = {};
  uint4 residuals_[kPasses] = {};
};

template <typename C>
__global__ void __launch_bounds__(C::kThreads, 2)
    split_gemm_kernel(const __grid_constant__ Problem problem) {
  using T = typename C::T;
  extern __shared__ __align__(1024) uint8_t shared[];
  const auto patches = [](int stage) {
    return reinterpret_cast<T*>(shared) + stage * C::kStageLength;
  };
  const auto weights = [&](int stage) { return patches(stage) + C::kRows * kTileDepth; };

  Finisher<C>::announce_start(problem);
  int row_tile = blockIdx.x;
  const int first_column = problem.column_tiles.split(row_tile) * C::kColumns;
  const int first_row = row_tile * C::kRows;
  const int first_step = blockIdx.z * problem.steps_per_split;
  const int steps = min(problem.steps_per_split,
                        (problem.operands.depth + kTileDepth - 1) / kTileDepth - first_step);
  const int early_steps = min(steps, C::kStages - 1);
  const TileLoader<C> loader(problem.operands, first_row, first_column);

  if (!problem.weights_are_constant) {
    wait_for_previous_kernel();
  }
#pragma unroll 1
  for (int step = 0; step < early_steps; ++step) {
    loader.load_weights(weights(step), first_step + step);
  }
  if (row_tile == 0) {
    loader.prefetch_weights(first_step + early_steps, first_step + steps);
  }
  wait_for_previous_kernel();

#pragma unroll 1
  for (int step = 0; step < C::kStages - 1; ++step) {
    if (step < steps) {
      loader.load_patches(patches(step), first_step + step);
    }
    commit_copies();
  }
  const Finisher<C> finisher(problem, first_row, first_column);

  SumFragment sums[C::kColumns / 8] = {};
  int stage = 0;
  int free_stage = C::kStages - 1;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    wait_for_copies<C::kStages - 2>();
    publish_tiles();
    __syncthreads();
    start_tile_product<T>(sums, patches(stage), weights(stage));
    if (const int ahead = step + C::kStages - 1; ahead < steps) {
      loader.load_weights(weights(free_stage), first_step + ahead);
      loader.load_patches(patches(free_stage), first_step + ahead);
    }
    commit_copies();
    finish_tile_product(sums);
    free_stage = stage;
    stage = stage + 1 == C::kStages ? 0 : stage + 1;
  }

  float* partials = reinterpret_cast<float*>(shared + problem.sums_offset);
  finisher.exchange(sums, partials);
  finisher.store_share(partials);
}

}  // namespace mini_infer::cuda::split
