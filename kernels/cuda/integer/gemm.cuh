#pragma once

#include "kernels/cuda/integer/runs.cuh"
#include "kernels/cuda/products/tile_loader.cuh"

// Any integer layer, on any GPU. Two bytes travel as one of the loader's words.
namespace mini_infer::cuda::integer {

struct Problem {
  TiledOperands operands;
  Divisor column_tiles;
  int output_channels;
  int tile_bytes;
  const float* weight_scales;
  const int32_t* weight_sums;
  Activation activation;
  ByteCodec rounding;
  ByteCodec residual;
  ByteCodec output;
  IntegerBuffers buffers;
};

// A sum of a tile's column stands for (sum + start) * scale + bias.
template <int kColumns>
struct ColumnTerms {
  int start[kColumns];
  float scale[kColumns];
  float bias[kColumns];
};

template <typename InputByte, int kTileRows, int kTileColumns>
struct Config {
  using Byte = InputByte;
  using T = uint16_t;
  static constexpr int kRows = kTileRows;
  static constexpr int kColumns = kTileColumns;
  static constexpr bool kChunked = true;
  static constexpr int kThreads = threads_for(kRows);
  static constexpr int kStages = stages_for(kRows, kColumns);
  static constexpr int kStageLength = stage_bytes(kRows, kColumns) / sizeof(T);
  static constexpr int kGroups = kColumns / kGroupFilters;
};

// A lane finishes two rows, and in each a run of neighbouring channels of every group.
template <typename C>
class Finisher {
 public:
  using Sums = int[C::kColumns / 8][4];

  // Reads a residual of bytes at once, so that it arrives during the product.
  __device__ Finisher(const Problem& problem, int first_row, int first_column)
      : problem_(problem),
        row_(first_row + threadIdx.x / kWarpSize * 16 + threadIdx.x % kWarpSize / 4),
        first_column_(first_column) {
    if (problem.residual) {
      for_each_run([&](int half, int group, int offset, int count) {
        const Bytes bytes = read_run<uint8_t>(problem, problem.buffers.residual, offset, count);
        residuals_[half][group] = reinterpret_cast<const uint4&>(bytes);
      });
    }
  }

  __device__ void store(const Sums& sums, const ColumnTerms<C::kColumns>& terms) const {
    for_each_run([&](int half, int group, int offset, int count) {
      Values values;
#pragma unroll
      for (int lane = 0; lane < kLaneFilters; ++lane) {
        const int column = run_start(group) + lane;
        const int sum = sums[group * 8 + lane / 2][half * 2 + lane % 2] + terms.start[column];
        values[lane] = fmaf(sum, terms.scale[column], terms.bias[column]);
      }
      finish_run(problem_, values, residuals_[half][group], offset, count);
    });
  }

 private:
  __device__ static int run_start(int group) {
    return group * kGroupFilters + threadIdx.x % 4 * kLaneFilters;
  }

  template <typename Function>
  __device__ void for_each_run(Function function) const {
#pragma unroll
    for (int group = 0; group < C::kGroups; ++group) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int row = row_ + half * 8;
        const int column = first_column_ + run_start(group);
        if (row < problem_.operands.rows && column < problem_.output_channels) {
          function(half, group, row * problem_.output_channels + column,
                   problem_.output_channels - column);
        }
      }
    }
  }

  const Problem& problem_;
  int row_;
  int first_column_;
  uint4 residuals_[2][C::kGroups] = {};
};

template <int kColumns>
__device__ void work_out_terms(const Problem& problem, int first_column, int zero_point,
                               ColumnTerms<kColumns>& terms) {
  const int channel = first_column + threadIdx.x;
  if (threadIdx.x < kColumns) {
    const bool exists = channel < problem.output_channels;
    const float* bias = problem.buffers.bias;
    terms.start[threadIdx.x] = exists ? -zero_point * problem.weight_sums[channel] : 0;
    terms.scale[threadIdx.x] =
        exists ? *problem.buffers.x_scale * problem.weight_scales[channel] : 0;
    terms.bias[threadIdx.x] = exists && bias != nullptr ? bias[channel] : 0;
  }
}

template <typename C>
__global__ void __launch_bounds__(C::kThreads, C::kColumns == 64 ? 3 : 2)
    integer_gemm_kernel(const __grid_constant__ Problem problem) {
  extern __shared__ __align__(1024) uint8_t shared[];
  const auto patches = [](int stage) {
    return reinterpret_cast<uint16_t*>(shared) + stage * C::kStageLength;
  };
  const auto weights = [&](int stage) { return patches(stage) + C::kRows * kTileDepth; };
  auto& terms = *reinterpret_cast<ColumnTerms<C::kColumns>*>(shared + problem.tile_bytes);

  int row_tile = blockIdx.x;
  const int first_column = problem.column_tiles.split(row_tile) * C::kColumns;
  const int first_row = row_tile * C::kRows;
  const int steps = (problem.operands.depth + kTileDepth - 1) / kTileDepth;
  const TileLoader<C> loader(problem.operands, first_row, first_column);

#pragma unroll 1
  for (int step = 0; step < min(steps, C::kStages - 1); ++step) {
    loader.load_weights(weights(step), step);
  }
  wait_for_previous_kernel();

  const auto* stored_zero = static_cast<const typename C::Byte*>(problem.buffers.x_zero_point);
  const int zero_point = stored_zero != nullptr ? *stored_zero : 0;
  const uint32_t padding = static_cast<uint8_t>(zero_point) * 0x01010101U;
#pragma unroll 1
  for (int step = 0; step < C::kStages - 1; ++step) {
    if (step < steps) {
      loader.load_patches(patches(step), step, padding);
    }
    commit_copies();
  }
  const Finisher<C> finisher(problem, first_row, first_column);
  work_out_terms(problem, first_column, zero_point, terms);

  typename Finisher<C>::Sums sums = {};
  int stage = 0;
  int free_stage = C::kStages - 1;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    wait_for_copies<C::kStages - 2>();
    publish_tiles();
    __syncthreads();
    start_tile_product<typename C::Byte>(sums, patches(stage), weights(stage));
    if (const int ahead = step + C::kStages - 1; ahead < steps) {
      loader.load_weights(weights(free_stage), ahead);
      loader.load_patches(patches(free_stage), ahead, padding);
    }
    commit_copies();
    finish_tile_product(sums);
    free_stage = stage;
    stage = stage + 1 == C::kStages ? 0 : stage + 1;
  }
  finisher.store(sums, terms);
}

}  // namespace mini_infer::cuda::integer
