#pragma once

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

// Only sm_90a has the instructions, and the driver does not tell its code from that for sm_90. So
// elsewhere the kernels, which are empty, take too few threads to be offered or launched.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr int kLaunchableThreads = kThreads;
#else
constexpr int kLaunchableThreads = kWarpSize;
#endif

constexpr int kMostStages = 12;

// A warp sums so many rows of each band of 64.
constexpr int kWarpRows = 16;

// Channels count 16-bit words.
struct Ring {
  CUtensorMap x;
  CUtensorMap weights;
  WindowLocator windows;
  Divisor column_tiles;
  Divisor steps_per_tap;
  Divisor filter_width;
  Divisor stages;
  int tiles;
  int steps;
  int bytes_per_step;
  bool is_pointwise;
  bool shares_tiles;
  bool weights_are_constant;
};

struct Barriers {
  Barrier filled[kMostStages];
  Barrier emptied[kMostStages];
  Barrier residual_landed[kSummingWarps];
};

// Of what one warpgroup sums. Floats pass their results through shared memory, and bytes do not.
// The copy engine is slow to fill rows with zeros, so pixels of few channels get shallower steps.
template <typename Element, int kGroupRows, int kTileColumns, int kStepDepth = kTileDepth>
struct Config {
  using Operand = Element;
  using T = std::conditional_t<sizeof(Element) == 2, Element, uint16_t>;
  static constexpr int kRows = kGroupRows;
  static constexpr int kColumns = kTileColumns;
  static constexpr int kDepth = kStepDepth;
  static constexpr int kBands = kRows / 64;
  static constexpr int kFragments = kColumns / 8;
  static constexpr int kWarpResults = sizeof(Element) == 2 ? kRows * kColumns / kGroupWarps : 0;

  // Finishing bytes is arithmetic, and more warps hide its latencies where registers allow.
  static constexpr int kResidentBlocks =
      sizeof(Element) == 1 && kRows * kColumns == 64 * 64 ? 2 : 1;

  using Sums = std::conditional_t<sizeof(Element) == 2, float, int>[kBands][kFragments][4];
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// A stage of the ring, and the parity of the lap.
struct Slot {
  int stage;
  int parity;

  __device__ Slot(const Ring& ring, int position)
      : stage(ring.stages.split(position)), parity(position % 2) {}

  __device__ void advance(const Ring& ring) {
    if (++stage == ring.stages.value()) {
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

  __device__ Block(const Ring& ring, void* shared) : ring(ring), shared_(static_cast<T*>(shared)) {}

  __device__ int tile_rows() const { return ring.shares_tiles ? 2 * C::kRows : C::kRows; }
  __device__ int stage_length() const { return (tile_rows() + C::kColumns) * C::kDepth; }

  // The tile's first column and first row.
  __device__ int2 corner(int tile) const {
    const int column = ring.column_tiles.split(tile) * C::kColumns;
    return {column, tile * tile_rows()};
  }

  __device__ T* results(int warp) const { return shared_ + warp * C::kWarpResults; }
  __device__ T* weights(int stage) const { return results(kSummingWarps) + stage * stage_length(); }
  __device__ T* patches(int stage) const { return weights(stage) + C::kColumns * C::kDepth; }
  __device__ Barriers& barriers() const {
    return *reinterpret_cast<Barriers*>(weights(ring.stages.value()));
  }

  __device__ void initialize_barriers() const {
    if (threadIdx.x < kMostStages) {
      barriers().filled[threadIdx.x].initialize(1);
      barriers().emptied[threadIdx.x].initialize(ring.shares_tiles ? kSummingWarps : kGroupWarps);
    }
    if (threadIdx.x < kSummingWarps) {
      barriers().residual_landed[threadIdx.x].initialize(1);
    }
    publish_tiles();
    __syncthreads();
  }

  const Ring& ring;

 private:
  T* shared_;
};

template <typename C>
class Producer {
 public:
  __device__ explicit Producer(const Block<C>& block) : block_(block), ring_(block.ring) {}

  __device__ void run() const {
    prefetch_map(ring_.x);
    int early_steps = ring_.weights_are_constant ? min(ring_.steps, ring_.stages.value()) : 0;
    for (int step = 0; step < early_steps; ++step) {
      load_weights(step, block_.corner(blockIdx.x).x, step);
    }
    wait_for_previous_kernel();

    Slot slot(ring_, 0);
    for (int tile = blockIdx.x; tile < ring_.tiles; tile += gridDim.x, early_steps = 0) {
      const int2 corner = block_.corner(tile);
      const WindowCorner window = ring_.windows(corner.y);
      for (int step = 0; step < ring_.steps; ++step, slot.advance(ring_)) {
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
    filled.arrive_and_promise(ring_.bytes_per_step);
    int tap = step;
    const int channel = ring_.steps_per_tap.split(tap) * C::kDepth;
    load_box(block_.weights(stage), ring_.weights, int3{channel, tap, first_column}, filled);
  }

  __device__ void load_patches(int stage, int first_row, const WindowCorner& window,
                               int step) const {
    Barrier& filled = block_.barriers().filled[stage];
    if (ring_.is_pointwise) {
      return load_box(block_.patches(stage), ring_.x, int2{step * C::kDepth, first_row}, filled);
    }
    int tap = step;
    const int channel = ring_.steps_per_tap.split(tap) * C::kDepth;
    const int right = ring_.filter_width.split(tap) * ring_.windows.width.dilation;
    load_taps(block_.patches(stage), ring_.x, {channel, window.left, window.top, window.image},
              make_ushort2(right, tap * ring_.windows.height.dilation), filled);
  }

  const Block<C>& block_;
  const Ring& ring_;
};

// One warp's part. Its finisher starts the sums of each tile, and stores them. A corner is the
// warp's first column and first row.
template <typename C>
class Consumer {
 public:
  __device__ Consumer(const Block<C>& block, int warp)
      : block_(block), ring_(block.ring), warp_(warp) {}

  template <typename Finisher>
  __device__ void run(Finisher& finisher) const {
    const bool takes_turns = !ring_.shares_tiles;
    const int group = warp_ / kGroupWarps;
    const int first_row = takes_turns ? 0 : group * C::kRows;
    wait_for_previous_kernel();

    for (int turn = takes_turns ? group : 0; tile_of(turn) < ring_.tiles;
         turn += takes_turns ? 2 : 1) {
      int2 corner = block_.corner(tile_of(turn));
      corner.y += first_row + warp_ % kGroupWarps * kWarpRows;

      typename C::Sums sums;
      finisher.start(sums, corner);
      pin_all(sums);
      if (takes_turns && turn > 0) {
        asm volatile("bar.sync %0, %1;" ::"r"(1 + group), "n"(2 * kGroupThreads) : "memory");
      }
      const int last_stage = multiply(sums, Slot(ring_, turn * ring_.steps), first_row);
      if (takes_turns && tile_of(turn + 1) < ring_.tiles) {
        asm volatile("bar.arrive %0, %1;" ::"r"(2 - group), "n"(2 * kGroupThreads) : "memory");
      }
      wait_for_products<0>();
      release(last_stage);

      pin_all(sums);
      finisher.finish(sums, corner);
    }
  }

 private:
  __device__ static int tile_of(int turn) { return blockIdx.x + turn * gridDim.x; }

  __device__ static void pin_all(typename C::Sums& sums) {
#pragma unroll
    for (auto& band : sums) {
      pin(band);
    }
  }

  __device__ void release(int stage) const {
    if (threadIdx.x % kWarpSize == 0) {
      block_.barriers().emptied[stage].arrive();
    }
    __syncwarp();
  }

  // Returns the stage of the last step, whose products are still under way.
  __device__ int multiply(typename C::Sums& sums, Slot slot, int first_row) const {
    int previous = 0;
#pragma unroll 1
    for (int step = 0; step < ring_.steps; ++step, slot.advance(ring_)) {
      const uint64_t a =
          describe_swizzled_rows<2 * C::kDepth>(block_.patches(slot.stage) + first_row * C::kDepth);
      const uint64_t b = describe_swizzled_rows<2 * C::kDepth>(block_.weights(slot.stage));
      block_.barriers().filled[slot.stage].wait(slot.parity);

      begin_products();
#pragma unroll
      for (int chunk = 0; chunk < C::kDepth / kChunkLength; chunk += 2) {
#pragma unroll
        for (int band = 0; band < C::kBands; ++band) {
          start_warpgroup_multiply_add<typename C::Operand>(
              sums[band], a + band * 64 * C::kDepth / kChunkLength + chunk, b + chunk);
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

  const Block<C>& block_;
  const Ring& ring_;
  int warp_;
};

// The whole of a kernel. Each summing warp calls consume(block, warp).
template <typename C, typename Consume>
__device__ void run_block(const Ring& ring, Consume consume) {
  extern __shared__ __align__(1024) uint8_t shared[];
  const Block<C> block(ring, shared);
  block.initialize_barriers();

  // The shuffle shows the compiler that a warp has one value, which it then keeps once.
  const int warp = __shfl_sync(0xFFFFFFFF, threadIdx.x / kWarpSize, 0);
  if (warp < kSummingWarps) {
    consume(block, warp);
  } else if (threadIdx.x % kWarpSize == 0) {
    Producer<C>(block).run();
  }
}

#endif

}  // namespace mini_infer::cuda::streaming
