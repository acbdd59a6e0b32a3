#pragma once

#include "kernels/cuda/device/tensor_core.cuh"
#include "kernels/cuda/device/warp.cuh"
#include "kernels/cuda/sequence/cells.cuh"
#include "kernels/cuda/sequence/problem.cuh"

namespace mini_infer::cuda::recurrent {

// The product of the state and a warp's weights, both of which pass through shared memory.
template <typename T>
class StateProduct {
 public:
  // `slab` chunks of the weights fit at once.
  __device__ StateProduct(const Problem& problem, const Place& place, int slab, uint4* memory)
      : problem_(problem),
        place_(place),
        rows_(problem.rows),
        slab_(slab),
        weights_(memory + threadIdx.y * slab * rows_ * kWarpSize + threadIdx.x),
        state_(memory + (blockDim.y * slab * rows_ + threadIdx.z * problem.chunks) * kWarpSize) {}

  // A warp past the last unit repeats the last one's work.
  __device__ void fetch_weights(int first_chunk) const {
    const int warp = place_.direction * problem_.warps + min(place_.warp, problem_.warps - 1);
    const uint4* source = problem_.arranged_weights() +
                          (warp * problem_.chunks + first_chunk) * rows_ * kWarpSize + threadIdx.x;
    const int rows = min(slab_, problem_.chunks - first_chunk) * rows_;
    for (int row = threadIdx.z; row < rows; row += blockDim.z) {
      copy_async(weights_ + row * kWarpSize, source + row * kWarpSize, true);
    }
  }

  __device__ void multiply(int round, Pair (&sums)[kMostGates]) const {
    const auto* state = reinterpret_cast<const uint4*>(
        problem_.shared_state(round & 1, place_.direction, min(place_.tile, problem_.tiles - 1)));
    for (int i = threadIdx.y * kWarpSize + threadIdx.x; i < problem_.chunks * kWarpSize;
         i += blockDim.y * kWarpSize) {
      copy_async(state_ + i, state + i, true);
    }

    for (int first = 0; first < problem_.chunks; first += slab_) {
      if (first > 0) {
        __syncthreads();
        fetch_weights(first);
      }
      commit_copies();
      wait_for_copies<0>();
      __syncthreads();
      add_slab(state_ + first * kWarpSize, min(slab_, problem_.chunks - first), sums);
    }
  }

 private:
  // With a known number of rows, the loops over them are nothing but loads and products.
  __device__ void add_slab(const uint4* state, int chunks, Pair (&sums)[kMostGates]) const {
    if (rows_ == kMostGates) {
      add_rows<kMostGates>(state, chunks, sums);
    } else if constexpr (sizeof(T) == 2) {
      add_rows<2>(state, chunks, sums);
    } else {
      rows_ == 1 ? add_rows<1>(state, chunks, sums) : add_rows<3>(state, chunks, sums);
    }
  }

  // The order of a sum's terms is free, so a lane's vector of the state serves as its fragments of
  // two steps.
  template <int kRows>
  __device__ void add_rows(const uint4* state, int chunks, Pair (&sums)[kMostGates]) const
    requires(sizeof(T) == 2)
  {
    SumFragment fragments[2][2] = {};
#pragma unroll 4
    for (int chunk = 0; chunk < chunks; ++chunk) {
      const uint4 h = state[chunk * kWarpSize + threadIdx.x];
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const uint4 weights = weights_[(chunk * kRows + row) * kWarpSize];
        multiply_add<T>(fragments[row / 2][row % 2], {weights.x, weights.y, weights.z, weights.w},
                        row % 2 == 0 ? h.x : h.z, row % 2 == 0 ? h.y : h.w);
      }
    }
#pragma unroll
    for (int gate = 0; gate < kMostGates; ++gate) {
#pragma unroll
      for (const SumFragment& fragment : fragments[gate / 2]) {
        sums[gate] += Pair{fragment[gate % 2 * 2], fragment[gate % 2 * 2 + 1]};
      }
    }
  }

  // The four lanes of a unit each take a quarter of the depth, for one pair of items at a time.
  template <int kRows>
  __device__ void add_rows(const uint4* state, int chunks, Pair (&sums)[kMostGates]) const
    requires(sizeof(T) == 4)
  {
    const int items = min(problem_.layer.batch - place_.tile * kTileItems, kTileItems);
    for (int item = 0; item < items; item += 2) {
      Pair partial[kRows] = {};
#pragma unroll 4
      for (int chunk = 0; chunk < chunks; ++chunk) {
        const auto* h = reinterpret_cast<const float*>(state + chunk * kWarpSize +
                                                       item * kChunkVectors + place_.quarter);
        const Vector<float, 4> first = load<4>(h);
        const Vector<float, 4> second = load<4>(h + kChunkVectors * 4);
#pragma unroll
        for (int gate = 0; gate < kRows; ++gate) {
          const uint4 bits = weights_[(chunk * kRows + gate) * kWarpSize];
          const auto& weights = reinterpret_cast<const Vector<float, 4>&>(bits);
#pragma unroll
          for (int lane = 0; lane < 4; ++lane) {
            partial[gate] += both(weights[lane]) * Pair{first[lane], second[lane]};
          }
        }
      }
#pragma unroll
      for (int gate = 0; gate < kRows; ++gate) {
        transform(partial[gate], warp_reduce<Sum, kChunkVectors>);
        if (item == 2 * place_.quarter) {
          sums[gate] += partial[gate];
        }
      }
    }
  }

  const Problem& problem_;
  const Place& place_;
  int rows_;
  int slab_;
  uint4* weights_;
  uint4* state_;
};

}  // namespace mini_infer::cuda::recurrent
