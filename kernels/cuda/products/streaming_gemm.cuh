#pragma once

#include "kernels/cuda/device/activation.cuh"
#include "kernels/cuda/device/copy_engine.cuh"
#include "kernels/cuda/device/pixels.cuh"

// A convolution as one matrix product, output pixels by output channels, made for throughput. One
// thread of each block has the copy engine fill a ring of stages, and two warpgroups multiply them.
// They either share each tile, or take tiles in turn, so that one finishes while the other sums.
namespace mini_infer::cuda::streaming {

constexpr int kGroupThreads = 128;
constexpr int kGroupWarps = kGroupThreads / kWarpSize;
constexpr int kSummingWarps = 2 * kGroupWarps;
constexpr int kThreads = (kSummingWarps + 1) * kWarpSize;
constexpr int kMostStages = 12;

// A warp's results leave in boxes of this many rows, and kTileDepth columns.
constexpr int kBoxRows = 16;
constexpr int kBoxLength = kBoxRows * kTileDepth;

struct Problem {
  CUtensorMap x;
  CUtensorMap weights;
  CUtensorMap residual;
  CUtensorMap y;
  WindowLocator windows;
  Divisor column_tiles;
  Divisor steps_per_tap;
  Divisor filter_width;
  Divisor stages;
  int tiles;
  int steps;
  int columns;
  bool is_pointwise;
  bool shares_tiles;
  bool has_residual;
  bool weights_are_constant;

  // The results are clipped in registers. Any other activation is a second pass.
  float lowest;
  float highest;
  Activation activation;
  const void* bias;
};

struct Barriers {
  Barrier filled[kMostStages];
  Barrier emptied[kMostStages];
  Barrier residual_landed[kSummingWarps];
};

// Of what one warpgroup sums.
template <typename Element, int kGroupRows, int kTileColumns>
struct Config {
  using T = Element;
  static constexpr int kRows = kGroupRows;
  static constexpr int kColumns = kTileColumns;
  static constexpr int kBands = kRows / 64;
  static constexpr int kFragments = kColumns / 8;

  using Sums = SumFragment[kBands][kFragments];
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// A stage of the ring, and the parity of the lap.
struct Slot {
  int stage;
  int parity;

  __device__ Slot(const Problem& problem, int position)
      : stage(problem.stages.split(position)), parity(position % 2) {}

  __device__ void advance(const Problem& problem) {
    if (++stage == problem.stages.value()) {
      stage = 0;
      parity ^= 1;
    }
  }
};

// A block's shared memory: the warps' results, the stages, and the barriers.
template <typename C>
class Block {
 public:
  using T = typename C::T;

  __device__ Block(const Problem& problem, void* shared)
      : problem(problem), shared_(static_cast<T*>(shared)) {}

  __device__ int tile_rows() const { return problem.shares_tiles ? 2 * C::kRows : C::kRows; }
  __device__ int stage_length() const { return (tile_rows() + C::kColumns) * kTileDepth; }

  // The tile's first column and first row.
  __device__ int2 corner(int tile) const {
    const int column = problem.column_tiles.split(tile) * C::kColumns;
    return {column, tile * tile_rows()};
  }

  __device__ T* results(int warp) const {
    return shared_ + warp * (C::kRows * C::kColumns / kGroupWarps);
  }
  __device__ T* weights(int stage) const { return results(kSummingWarps) + stage * stage_length(); }
  __device__ T* patches(int stage) const { return weights(stage) + C::kColumns * kTileDepth; }
  __device__ Barriers& barriers() const {
    return *reinterpret_cast<Barriers*>(weights(problem.stages.value()));
  }

  __device__ void initialize_barriers() const {
    if (threadIdx.x < kMostStages) {
      barriers().filled[threadIdx.x].initialize(1);
      barriers().emptied[threadIdx.x].initialize(problem.shares_tiles ? kSummingWarps
                                                                      : kGroupWarps);
    }
    if (threadIdx.x < kSummingWarps) {
      barriers().residual_landed[threadIdx.x].initialize(1);
    }
    publish_tiles();
    __syncthreads();
  }

  const Problem& problem;

 private:
  T* shared_;
};

template <typename C>
class Producer {
 public:
  __device__ explicit Producer(const Block<C>& block) : block_(block), problem_(block.problem) {}

  __device__ void run() const {
    prefetch_map(problem_.x);
    int early_steps =
        problem_.weights_are_constant ? min(problem_.steps, problem_.stages.value()) : 0;
    for (int step = 0; step < early_steps; ++step) {
      load_weights(step, block_.corner(blockIdx.x).x, step);
    }
    wait_for_previous_kernel();

    Slot slot(problem_, 0);
    for (int tile = blockIdx.x; tile < problem_.tiles; tile += gridDim.x, early_steps = 0) {
      const int2 corner = block_.corner(tile);
      const WindowCorner window = problem_.windows(corner.y);
      for (int step = 0; step < problem_.steps; ++step, slot.advance(problem_)) {
        if (step >= early_steps) {
          block_.barriers().emptied[slot.stage].wait(slot.parity ^ 1);
          load_weights(slot.stage, corner.x, step);
        }
        load_patches(slot.stage, corner.y, window, step);
      }
    }
  }

 private:
  // Promises the patches' bytes too.
  __device__ void load_weights(int stage, int first_column, int step) const {
    Barrier& filled = block_.barriers().filled[stage];
    filled.arrive_and_promise(block_.stage_length() * sizeof(typename C::T));
    int tap = step;
    const int channel = problem_.steps_per_tap.split(tap) * kTileDepth;
    load_box(block_.weights(stage), problem_.weights, int3{channel, tap, first_column}, filled);
  }

  __device__ void load_patches(int stage, int first_row, const WindowCorner& window,
                               int step) const {
    Barrier& filled = block_.barriers().filled[stage];
    if (problem_.is_pointwise) {
      return load_box(block_.patches(stage), problem_.x, int2{step * kTileDepth, first_row},
                      filled);
    }
    int tap = step;
    const int channel = problem_.steps_per_tap.split(tap) * kTileDepth;
    const int right = problem_.filter_width.split(tap) * problem_.windows.width.dilation;
    load_taps(block_.patches(stage), problem_.x, {channel, window.left, window.top, window.image},
              make_ushort2(right, tap * problem_.windows.height.dilation), filled);
  }

  const Block<C>& block_;
  const Problem& problem_;
};

// One warp's part. Its results pass through shared memory of its own, where the residual has been
// put, so it finishes a tile without waiting for other warps.
template <typename C>
class Consumer {
 public:
  using T = typename C::T;

  __device__ Consumer(const Block<C>& block, int warp)
      : block_(block), problem_(block.problem), warp_(warp), results_(block.results(warp)) {}

  __device__ void run() const {
    const bool takes_turns = !problem_.shares_tiles;
    const int group = warp_ / kGroupWarps;
    const int first_row = takes_turns ? 0 : group * C::kRows;
    wait_for_previous_kernel();

    for (int turn = takes_turns ? group : 0, parity = 0; tile_of(turn) < problem_.tiles;
         turn += takes_turns ? 2 : 1, parity ^= 1) {
      int2 corner = block_.corner(tile_of(turn));
      corner.y += first_row + warp_ % kGroupWarps * kBoxRows;
      fetch_residual(corner);

      typename C::Sums sums;
      start_from_bias(sums, corner.x);
      if (takes_turns && turn > 0) {
        asm volatile("bar.sync %0, %1;" ::"r"(1 + group), "n"(2 * kGroupThreads) : "memory");
      }
      const int last_stage = multiply(sums, Slot(problem_, turn * problem_.steps), first_row);
      if (takes_turns && tile_of(turn + 1) < problem_.tiles) {
        asm volatile("bar.arrive %0, %1;" ::"r"(2 - group), "n"(2 * kGroupThreads) : "memory");
      }
      wait_for_products<0>();
      release(last_stage);

      stage_results(sums, parity);
      activate_results();
      store_results(corner);
    }
    wait_for_stores();
  }

 private:
  using Pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;

  static constexpr int kBoxesPerBand = C::kColumns / kTileDepth;
  static constexpr int kBoxes = C::kBands * kBoxesPerBand;

  __device__ static int lane() { return threadIdx.x % kWarpSize; }
  __device__ static int tile_of(int turn) { return blockIdx.x + turn * gridDim.x; }

  __device__ static int2 box_corner(int2 corner, int box) {
    return {corner.x + box % kBoxesPerBand * kTileDepth, corner.y + box / kBoxesPerBand * 64};
  }

  __device__ void fetch_residual(int2 corner) const {
    if (problem_.has_residual && lane() == 0) {
      Barrier& landed = block_.barriers().residual_landed[warp_];
      wait_for_stores();
      landed.arrive_and_promise(kBoxes * kBoxLength * sizeof(T));
#pragma unroll
      for (int box = 0; box < kBoxes; ++box) {
        load_box(results_ + box * kBoxLength, problem_.residual, box_corner(corner, box), landed);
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
#pragma unroll
    for (auto& band : sums) {
      pin(band);
    }
  }

  __device__ void release(int stage) const {
    if (lane() == 0) {
      block_.barriers().emptied[stage].arrive();
    }
    __syncwarp();
  }

  // Returns the stage of the last step, whose products are still under way.
  __device__ int multiply(typename C::Sums& sums, Slot slot, int first_row) const {
    int previous = 0;
#pragma unroll 1
    for (int step = 0; step < problem_.steps; ++step, slot.advance(problem_)) {
      const uint64_t a =
          describe_swizzled_rows(block_.patches(slot.stage) + first_row * kTileDepth);
      const uint64_t b = describe_swizzled_rows(block_.weights(slot.stage));
      block_.barriers().filled[slot.stage].wait(slot.parity);

      begin_products();
#pragma unroll
      for (int chunk = 0; chunk < kTileDepth / kChunkLength; chunk += 2) {
#pragma unroll
        for (int band = 0; band < C::kBands; ++band) {
          start_warpgroup_multiply_add<T>(
              sums[band], a + band * 64 * kTileDepth / kChunkLength + chunk, b + chunk);
        }
      }
      commit_products();

      wait_for_products<1>();
      if (step > 0) {
        release(previous);
      }
      previous = slot.stage;
    }
    return previous;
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

  __device__ void stage_results(typename C::Sums& sums, int parity) const {
#pragma unroll
    for (auto& band : sums) {
      pin(band);
    }
    if (problem_.has_residual) {
      block_.barriers().residual_landed[warp_].wait(parity);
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

    const Pair lowest(problem_.lowest, problem_.lowest);
    const Pair highest(problem_.highest, problem_.highest);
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

  const Block<C>& block_;
  const Problem& problem_;
  int warp_;
  T* results_;
};

#endif

template <typename C>
__global__ void __launch_bounds__(kThreads, 1)
    streaming_gemm_kernel([[maybe_unused]] const __grid_constant__ Problem problem) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) uint8_t shared[];
  const Block<C> block(problem, shared);
  block.initialize_barriers();

  // The shuffle shows the compiler that a warp has one value, which it then keeps once.
  const int warp = __shfl_sync(0xFFFFFFFF, threadIdx.x / kWarpSize, 0);
  if (warp < kSummingWarps) {
    if (threadIdx.x == 0) {
      prefetch_map(problem.y);
      prefetch_map(problem.residual);
    }
    Consumer<C>(block, warp).run();
  } else if (threadIdx.x % kWarpSize == 0) {
    Producer<C>(block).run();
  }
#endif
}

}  // namespace mini_infer::cuda::streaming
