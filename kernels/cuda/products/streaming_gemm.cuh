#pragma once

#include "kernels/cuda/device/activation.cuh"
#include "kernels/cuda/products/streaming_ring.cuh"

// The streaming product of 16-bit floats.
namespace mini_infer::cuda::streaming {

// A warp's results leave in boxes of kWarpRows rows and kTileDepth columns.
constexpr int kBoxLength = kWarpRows * kTileDepth;

struct Problem {
  Ring ring;
  CUtensorMap residual;
  CUtensorMap y;
  int columns;
  bool has_residual;

  // The results are clipped in registers. Any other activation is a second pass.
  Activation::Bounds bounds;
  Activation activation;
  const void* bias;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// A warp's results pass through shared memory of its own, where the residual has been put, so it
// finishes a tile without waiting for other warps.
template <typename C>
class Finisher {
 public:
  using T = typename C::T;

  __device__ Finisher(const Problem& problem, const Block<C>& block, int warp)
      : problem_(problem),
        landed_(block.barriers().residual_landed[warp]),
        results_(block.results(warp)) {}

  __device__ void start(typename C::Sums& sums, int2 corner) const {
    fetch_residual(corner);
    start_from_bias(sums, corner.x);
  }

  __device__ void finish(typename C::Sums& sums, int2 corner) {
    stage_results(sums);
    activate_results();
    store_results(corner);
    parity_ ^= 1;
  }

 private:
  using Pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;

  static constexpr int kBoxesPerBand = C::kColumns / kTileDepth;
  static constexpr int kBoxes = C::kBands * kBoxesPerBand;

  __device__ static int lane() { return threadIdx.x % kWarpSize; }

  __device__ static int2 box_corner(int2 corner, int box) {
    return {corner.x + box % kBoxesPerBand * kTileDepth, corner.y + box / kBoxesPerBand * 64};
  }

  __device__ void fetch_residual(int2 corner) const {
    if (problem_.has_residual && lane() == 0) {
      wait_for_stores();
      landed_.arrive_and_promise(kBoxes * kBoxLength * sizeof(T));
#pragma unroll
      for (int box = 0; box < kBoxes; ++box) {
        load_box(results_ + box * kBoxLength, problem_.residual, box_corner(corner, box), landed_);
      }
    }
    __syncwarp();
  }

  __device__ void start_from_bias(typename C::Sums& sums, int first_column) const {
    const T* bias = static_cast<const T*>(problem_.bias);
#pragma unroll
    for (int fragment = 0; fragment < C::kFragments; ++fragment) {
      const int column = first_column + fragment * 8 + lane() % 4 * 2;
      uint32_t bits = 0;
      if (bias != nullptr && column < problem_.columns) {
        bits = *reinterpret_cast<const uint32_t*>(bias + column);
      }
      const Pair pair = reinterpret_cast<const Pair&>(bits);
#pragma unroll
      for (auto& band : sums) {
        band[fragment][0] = band[fragment][2] = pair.x;
        band[fragment][1] = band[fragment][3] = pair.y;
      }
    }
  }

  // Calls function(the lane's row of a 16x16 square in shared memory, the square's eight sums).
  template <typename Function>
  __device__ void for_each_square(typename C::Sums& sums, Function function) const {
#pragma unroll
    for (int band = 0; band < C::kBands; ++band) {
#pragma unroll
      for (int fragment = 0; fragment < C::kFragments; fragment += 2) {
        function(results_ + (band * kBoxesPerBand + fragment / 8) * kBoxLength +
                     swizzled_offset(lane() % 16, fragment % 8 + lane() / 16),
                 sums[band] + fragment);
      }
    }
  }

  __device__ void stage_results(typename C::Sums& sums) const {
    if (problem_.has_residual) {
      landed_.wait(parity_);
      for_each_square(sums, [](const T* row, SumFragment* square) {
        uint32_t bits[4];
        load_matrices(bits, row);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const Pair pair = reinterpret_cast<const Pair&>(bits[i]);
          square[i / 2][i % 2 * 2] += static_cast<float>(pair.x);
          square[i / 2][i % 2 * 2 + 1] += static_cast<float>(pair.y);
        }
      });
    }
    wait_for_stores();
    __syncwarp();

    const Pair lowest(problem_.bounds.lowest, problem_.bounds.lowest);
    const Pair highest(problem_.bounds.highest, problem_.bounds.highest);
    for_each_square(sums, [&](T* row, const SumFragment* square) {
      uint32_t bits[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        bits[i] = pack_pair<T>(square[i / 2][i % 2 * 2], square[i / 2][i % 2 * 2 + 1]);
        Pair& pair = reinterpret_cast<Pair&>(bits[i]);
        pair = __hmin2_nan(__hmax2_nan(pair, lowest), highest);
      }
      store_matrices(row, bits);
    });
  }

  __device__ void activate_results() const {
    if (problem_.activation.kind == Activation::kNone) {
      return;
    }
    constexpr int kChunks = kBoxLength / kChunkLength / kWarpSize;
    __syncwarp();
#pragma unroll 1
    for (int box = 0; box < kBoxes; ++box) {
      T* first = results_ + box * kBoxLength + lane() * kChunkLength;
      Vector<float, kChunkLength> chunks[kChunks];
#pragma unroll
      for (int i = 0; i < kChunks; ++i) {
        chunks[i] = load<kChunkLength>(first + i * kWarpSize * kChunkLength);
      }
      activate_all<T>(problem_.activation, chunks);
#pragma unroll
      for (int i = 0; i < kChunks; ++i) {
        store(first + i * kWarpSize * kChunkLength, chunks[i]);
      }
    }
  }

  __device__ void store_results(int2 corner) const {
    publish_tiles();
    __syncwarp();
    if (lane() == 0) {
#pragma unroll
      for (int box = 0; box < kBoxes; ++box) {
        store_box(problem_.y, box_corner(corner, box), results_ + box * kBoxLength);
      }
      commit_stores();
    }
  }

  const Problem& problem_;
  Barrier& landed_;
  T* results_;
  int parity_ = 0;
};

#endif

template <typename C>
__global__ void __launch_bounds__(kLaunchableThreads, 1)
    streaming_gemm_kernel([[maybe_unused]] const __grid_constant__ Problem problem) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  run_block<C>(problem.ring, [&](const Block<C>& block, int warp) {
    if (threadIdx.x == 0) {
      prefetch_map(problem.y);
      prefetch_map(problem.residual);
    }
    Finisher<C> finisher(problem, block, warp);
    Consumer<C>(block, warp).run(finisher);
    wait_for_stores();
  });
#endif
}

}  // namespace mini_infer::cuda::streaming
