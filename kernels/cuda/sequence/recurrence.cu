// A warp owns eight units for eight items of the batch. In each round it multiplies the whole state
// by its units' weights, applies the cell, and shares its part of the new state with the others.
//
// Where one cluster's shared memory holds all the weights, one launch runs every round, with the
// cluster's barrier between them. Otherwise each round is a launch, which fetches its weights while
// the one before it still runs.
#include <algorithm>
#include <bit>
#include <optional>

#include "kernels/cuda/device/tensor_core.cuh"
#include "kernels/cuda/device/warp.cuh"
#include "kernels/cuda/sequence/cells.cuh"

namespace mini_infer::cuda {
namespace {

using namespace recurrent;

constexpr int kWarpUnits = 8;
constexpr int kTileItems = 8;
constexpr int kMostWarps = 16;

// A chunk is a vector for each lane: eight rows of the weights or the state, four vectors deep.
constexpr int kChunkBytes = kWarpSize * kVectorBytes;
constexpr int kChunkVectors = 4;

struct Problem {
  Recurrence layer;
  RecurrenceBuffers buffers;
  int chunks;  // along the state
  int tiles;   // along the batch

  Problem(const Recurrence& layer, const RecurrenceBuffers& buffers)
      : layer(layer),
        buffers(buffers),
        chunks(ceil_div(layer.hidden * size_of(layer.type), kChunkVectors * kVectorBytes)),
        tiles(ceil_div(layer.batch, kTileItems)) {}

  // A GRU that resets before the product needs two products a step, one after the other.
  __host__ __device__ int rounds_per_step() const {
    return layer.cell == Recurrence::kGru && !layer.linear_before_reset ? 2 : 1;
  }

  __host__ __device__ int rounds() const { return layer.steps * rounds_per_step(); }

  // The workspace has the shared state twice, for even and odd rounds, and then h and c in fp32.
  __host__ __device__ int64_t shared_state_bytes() const {
    return int64_t{layer.directions} * tiles * chunks * kChunkBytes;
  }

  __device__ char* shared_state(int round, int direction, int tile) const {
    return static_cast<char*>(buffers.workspace) + round % 2 * shared_state_bytes() +
           (int64_t{direction} * tiles + tile) * chunks * kChunkBytes;
  }

  __device__ float2* exact_state() const {
    return reinterpret_cast<float2*>(static_cast<char*>(buffers.workspace) +
                                     2 * shared_state_bytes());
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

// A thread for each element of the shared state, whose padding must be zero.
template <typename T>
__global__ void start_kernel(const __grid_constant__ Problem problem) {
  wait_for_previous_kernel();
  const int padded_units = problem.chunks * kChunkVectors * kLanes<T>;
  const int unit = global_thread_index() % padded_units;
  const int item = global_thread_index() / padded_units % (problem.tiles * kTileItems);
  const int direction = global_thread_index() / padded_units / (problem.tiles * kTileItems);
  if (direction >= problem.layer.directions) {
    return;
  }

  float2 state = {};
  if (unit < problem.layer.hidden && item < problem.layer.batch) {
    const int64_t offset = problem.offset_of(direction, item) + unit;
    state = {read_or_zero<T>(problem.buffers.initial_h, offset),
             read_or_zero<T>(problem.buffers.initial_c, offset)};
    problem.exact_state()[offset] = state;
  }
  for (int round = 0; round < 2; ++round) {
    write_if_wanted<T>(problem.shared_state(round, direction, item / kTileItems),
                       place_in_tile<T>(item, unit), state.x);
  }
}

// The barrier between rounds, in two halves so that a thread can load and store in between.
__device__ void finish_round() {
#if __CUDA_ARCH__ >= 900
  if (gridDim.z > 1) {
    asm volatile("barrier.cluster.arrive.release;" ::: "memory");
  }
#endif
}

__device__ void wait_for_round() {
#if __CUDA_ARCH__ >= 900
  if (gridDim.z > 1) {
    asm volatile("barrier.cluster.wait.acquire;" ::: "memory");
    return;
  }
#endif
  __syncthreads();
}

// A block has warps for several groups of units along y, and for several tiles along z. The grid
// has the tiles along x, the directions along y and the units along z.
struct Place {
  int direction = blockIdx.y;
  int tile = blockIdx.x * blockDim.z + threadIdx.z;
  int unit = (blockIdx.z * blockDim.y + threadIdx.y) * kWarpUnits + threadIdx.x / kChunkVectors;
  int quarter = threadIdx.x % kChunkVectors;
  int first_item = tile * kTileItems + 2 * quarter;
};

// The product of the state and a warp's weights, both of which pass through shared memory.
template <typename T>
class StateProduct {
 public:
  // `slab` chunks of each gate's weights fit at once.
  __device__ StateProduct(const Problem& problem, const Place& place, int slab, uint4* memory)
      : problem_(problem),
        place_(place),
        gates_(problem.layer.cell),
        slab_(slab),
        weights_(memory + threadIdx.y * slab * gates_ * kWarpSize + threadIdx.x),
        state_(memory + (blockDim.y * slab * gates_ + threadIdx.z * problem.chunks) * kWarpSize) {}

  __device__ void fetch_weights(int first_chunk) const {
    const int hidden = problem_.layer.hidden;
    const int count = min(slab_, problem_.chunks - first_chunk);
    const T* weights = static_cast<const T*>(problem_.buffers.weights);

    for (int gate = 0; gate < gates_; ++gate) {
      const T* row = weights + ((place_.direction * gates_ + gate) * hidden + place_.unit) * hidden;
      for (int chunk = threadIdx.z; chunk < count; chunk += blockDim.z) {
        const int first = ((first_chunk + chunk) * kChunkVectors + place_.quarter) * kLanes<T>;
        const int present = place_.unit < hidden ? hidden - first : 0;
        uint4* target = weights_ + (chunk * gates_ + gate) * kWarpSize;
        if (hidden % kLanes<T> == 0) {
          copy_async(target, present > 0 ? row + first : weights, present > 0);
          continue;
        }
        Vector<T, kLanes<T>> values;
#pragma unroll
        for (int lane = 0; lane < kLanes<T>; ++lane) {
          values[lane] = lane < present ? row[first + lane] : T{};
        }
        *target = reinterpret_cast<const uint4&>(values);
      }
    }
  }

  __device__ void multiply(int round, Pair (&sums)[kMostGates]) const {
    const auto* state = reinterpret_cast<const uint4*>(
        problem_.shared_state(round, place_.direction, min(place_.tile, problem_.tiles - 1)));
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
  __device__ uint4 weights_of(int chunk, int gate) const {
    return gate < gates_ ? weights_[(chunk * gates_ + gate) * kWarpSize] : uint4{};
  }

  // The order of a sum's terms is free, so a lane's vector serves as its fragments of two steps.
  __device__ void add_slab(const uint4* state, int chunks, Pair (&sums)[kMostGates]) const
    requires(sizeof(T) == 2)
  {
    SumFragment fragments[2][2] = {};
#pragma unroll 4
    for (int chunk = 0; chunk < chunks; ++chunk) {
      const uint4 h = state[chunk * kWarpSize + threadIdx.x];
#pragma unroll
      for (int pair = 0; pair < 2; ++pair) {
        const uint4 upper = weights_of(chunk, 2 * pair);
        const uint4 lower = weights_of(chunk, 2 * pair + 1);
        multiply_add<T>(fragments[pair][0], {upper.x, lower.x, upper.y, lower.y}, h.x, h.y);
        multiply_add<T>(fragments[pair][1], {upper.z, lower.z, upper.w, lower.w}, h.z, h.w);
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
  __device__ void add_slab(const uint4* state, int chunks, Pair (&sums)[kMostGates]) const
    requires(sizeof(T) == 4)
  {
    const int items = min(problem_.layer.batch - place_.tile * kTileItems, kTileItems);
    for (int item = 0; item < items; item += 2) {
      Pair partial[kMostGates] = {};
#pragma unroll 4
      for (int chunk = 0; chunk < chunks; ++chunk) {
        const auto* h = reinterpret_cast<const float*>(state + chunk * kWarpSize +
                                                       item * kChunkVectors + place_.quarter);
        const Vector<float, 4> first = load<4>(h);
        const Vector<float, 4> second = load<4>(h + kChunkVectors * 4);
#pragma unroll
        for (int gate = 0; gate < kMostGates; ++gate) {
          const uint4 bits = weights_of(chunk, gate);
          const auto& weights = reinterpret_cast<const Vector<float, 4>&>(bits);
#pragma unroll
          for (int lane = 0; lane < 4; ++lane) {
            partial[gate] += both(weights[lane]) * Pair{first[lane], second[lane]};
          }
        }
      }
#pragma unroll
      for (int gate = 0; gate < kMostGates; ++gate) {
        transform(partial[gate], warp_reduce<Sum, kChunkVectors>);
        if (item == 2 * place_.quarter) {
          sums[gate] += partial[gate];
        }
      }
    }
  }

  const Problem& problem_;
  const Place& place_;
  int gates_;
  int slab_;
  uint4* weights_;
  uint4* state_;
};

// One lane's unit, for its two items.
template <typename T>
class Unit {
 public:
  __device__ Unit(const Problem& problem, const Place& place)
      : problem_(problem), layer_(problem.layer), place_(place), cell_{layer_, place.direction} {
    const RecurrenceBuffers& buffers = problem.buffers;
    const int unit = min(place.unit, layer_.hidden - 1);
    const auto parameter = [&](const void* data, int rows, int row) {
      return read_or_zero<T>(data, (place.direction * rows + row) * layer_.hidden + unit);
    };
#pragma unroll
    for (int gate = 0; gate < kMostGates; ++gate) {
      const void* bias = gate < layer_.cell ? buffers.bias : nullptr;
      input_bias_[gate] = parameter(bias, 2 * layer_.cell, gate);
      state_bias_[gate] = parameter(bias, 2 * layer_.cell, layer_.cell + gate);
    }
    cell_.has_peepholes = buffers.peepholes != nullptr;
#pragma unroll
    for (int gate = 0; gate < 3; ++gate) {
      cell_.peepholes[gate] = parameter(buffers.peepholes, 3, gate);
    }

    for_each_item([&](int slot, int item) {
      const float2 state = problem.exact_state()[offset_of(item)];
      state_.h[slot] = state.x;
      state_.c[slot] = state.y;
      lengths_[slot] = buffers.lengths != nullptr ? buffers.lengths[item] : layer_.steps;
      if (lengths_[slot] < 0 || lengths_[slot] > layer_.steps) {
        *buffers.fault = {1, layer_.steps, lengths_[slot]};
        lengths_[slot] = 0;
      }
    });
  }

  // Only starts the loads, which arrive while the state is multiplied.
  __device__ void fetch_input(int step) {
    for_each_item([&](int slot, int item) {
      const int64_t time = time_of(step, slot);
      const int64_t row =
          layer_.batch_first ? int64_t{item} * layer_.steps + time : time * layer_.batch + item;
      const T* projected =
          static_cast<const T*>(problem_.buffers.projected) +
          (row * layer_.directions + place_.direction) * layer_.cell * layer_.hidden + place_.unit;
#pragma unroll
      for (int gate = 0; gate < kMostGates; ++gate) {
        if (gate < layer_.cell) {
          projected_[gate][slot] = projected[gate * layer_.hidden];
        }
      }
    });
  }

  __device__ void advance(int round, int step, const Pair (&products)[kMostGates]) {
    Gates gates;
#pragma unroll
    for (int gate = 0; gate < kMostGates; ++gate) {
      gates.of_input[gate] = convert_lanes<float>(projected_[gate]) + both(input_bias_[gate]);
      gates.of_state[gate] = products[gate] + both(state_bias_[gate]);
    }

    State next;
    if (layer_.cell == Recurrence::kLstm) {
      next = cell_.lstm(gates, state_);
    } else if (layer_.cell == Recurrence::kPlain) {
      next = cell_.plain(gates);
    } else if (layer_.linear_before_reset) {
      next = cell_.gru(gates, state_);
    } else if (round % 2 == 1) {
      next = cell_.finish_gru(gates.sum(Cell<T>::kCandidate), state_);
    } else {
      state_.c = cell_.gate(0, gates.sum(Cell<T>::kUpdate));
      return share(round, cell_.gate(0, gates.sum(Cell<T>::kReset)) * state_.h);
    }

#pragma unroll
    for (int slot = 0; slot < 2; ++slot) {
      if (step < lengths_[slot]) {
        state_.h[slot] = next.h[slot];
        state_.c[slot] = next.c[slot];
      }
    }
    share(round, state_.h);
  }

  __device__ void write_step(int step) const {
    for_each_item([&](int slot, int item) {
      write_if_wanted<T>(problem_.buffers.all_h, offset_of(item, time_of(step, slot), layer_.steps),
                         step < lengths_[slot] ? state_.h[slot] : 0);
    });
  }

  __device__ void write_state(bool is_final) const {
    for_each_item([&](int slot, int item) {
      const int64_t offset = offset_of(item);
      problem_.exact_state()[offset] = {state_.h[slot], state_.c[slot]};
      if (is_final) {
        const bool has_run = lengths_[slot] > 0;
        write_if_wanted<T>(problem_.buffers.final_h, offset, has_run ? state_.h[slot] : 0);
        write_if_wanted<T>(problem_.buffers.final_c, offset, has_run ? state_.c[slot] : 0);
      }
    });
  }

 private:
  template <typename Function>
  __device__ void for_each_item(Function function) const {
#pragma unroll
    for (int slot = 0; slot < 2; ++slot) {
      if (place_.unit < layer_.hidden && place_.first_item + slot < layer_.batch) {
        function(slot, place_.first_item + slot);
      }
    }
  }

  __device__ int64_t offset_of(int item, int time = 0, int steps = 1) const {
    return problem_.offset_of(place_.direction, item, time, steps) + place_.unit;
  }

  // The steps past a sequence's end visit its padding, in either direction.
  __device__ int time_of(int step, int slot) const {
    const bool reverse = layer_.reverse || place_.direction == 1;
    return reverse && step < lengths_[slot] ? lengths_[slot] - 1 - step : step;
  }

  __device__ void share(int round, Pair values) const {
    auto* state =
        reinterpret_cast<T*>(problem_.shared_state(round + 1, place_.direction, place_.tile));
    for_each_item(
        [&](int slot, int item) { state[place_in_tile<T>(item, place_.unit)] = values[slot]; });
  }

  const Problem& problem_;
  const Recurrence& layer_;
  const Place& place_;
  Cell<T> cell_;
  float input_bias_[kMostGates];
  float state_bias_[kMostGates];
  Vector<T, 2> projected_[kMostGates] = {};
  int lengths_[2] = {};
  State state_ = {};
};

template <typename T>
__global__ void __launch_bounds__(kMostWarps* kWarpSize)
    rounds_kernel(const __grid_constant__ Problem problem, int slab, int first, int last) {
  extern __shared__ uint4 memory[];
  const Place place;
  const StateProduct<T> product(problem, place, slab, memory);

  // The previous kernel is one of this file's, so it does not write the weights.
  product.fetch_weights(0);
  wait_for_previous_kernel();

  Unit<T> unit(problem, place);
  for (int round = first; round < last; ++round) {
    const int step = problem.rounds_per_step() == 2 ? round / 2 : round;
    unit.fetch_input(step);
    if (round > first) {
      wait_for_round();
    }

    Pair products[kMostGates] = {};
    product.multiply(round, products);
    unit.advance(round, step, products);
    if (round + 1 < last) {
      finish_round();
    }
    unit.write_step(step);
  }
  unit.write_state(last == problem.rounds());
  commit_copies();
  wait_for_copies<0>();
}

struct Tiling {
  int unit_warps = 1;
  int tile_warps = 1;
  int slab = 1;

  size_t shared_bytes(const Problem& problem) const {
    return size_t{kChunkBytes} *
           (unit_warps * slab * problem.layer.cell + tile_warps * problem.chunks);
  }

  Grid grid(const Problem& problem) const {
    return {dim3(ceil_div(problem.tiles, tile_warps), problem.layer.directions,
                 ceil_div(problem.layer.hidden, kWarpUnits * unit_warps)),
            dim3(kWarpSize, unit_warps, tile_warps), shared_bytes(problem)};
  }

  // Tiles share a block's weights only once there are more blocks than multiprocessors.
  void share_weights(const Problem& problem) {
    const auto blocks = [&] {
      const dim3 count = grid(problem).blocks;
      return int64_t{count.x} * count.y * count.z;
    };
    while (tile_warps < problem.tiles &&
           blocks() > device_attribute(cudaDevAttrMultiProcessorCount)) {
      const Tiling wider{unit_warps, tile_warps + 1, slab};
      if (unit_warps * wider.tile_warps > kMostWarps ||
          wider.shared_bytes(problem) > shared_memory_limit()) {
        return;
      }
      *this = wider;
    }
  }
};

std::optional<Tiling> tiling_for_one_launch(const Problem& problem, bool has_clusters) {
  constexpr int kWarpsWorthNoCluster = 8;
  constexpr int kSchedulers = 4;
  constexpr int kLargestCluster = 8;

  const int warps = ceil_div(problem.layer.hidden, kWarpUnits);
  const bool wants_cluster = has_clusters && warps > kWarpsWorthNoCluster;
  const int blocks =
      wants_cluster ? std::min<int>(ceil_div(warps, kSchedulers), kLargestCluster) : 1;
  Tiling tiling{.unit_warps = static_cast<int>(ceil_div(warps, blocks)), .slab = problem.chunks};
  if (tiling.unit_warps > kMostWarps || tiling.shared_bytes(problem) > shared_memory_limit()) {
    return std::nullopt;
  }
  tiling.share_weights(problem);
  return tiling;
}

Tiling tiling_for_each_round(const Problem& problem) {
  const int room = shared_memory_limit() / kChunkBytes - problem.chunks;
  Tiling tiling{.slab = std::min(problem.chunks, room / problem.layer.cell)};
  tiling.share_weights(problem);
  return tiling;
}

template <typename T>
void run(const Problem& problem, cudaStream_t stream) {
  launch(start_kernel<T>, thread_per_item(problem.shared_state_bytes() / sizeof(T)), stream,
         problem);

  const auto kernel = rounds_kernel<T>;
  if (const auto tiling = tiling_for_one_launch(problem, traits_of(kernel).has_clusters)) {
    Grid grid = tiling->grid(problem);
    grid.cluster_depth = grid.blocks.z;
    return launch(kernel, grid, stream, problem, tiling->slab, 0, problem.rounds());
  }

  // Even a layer of no steps needs a launch, which writes its final state.
  const Tiling tiling = tiling_for_each_round(problem);
  const Grid grid = tiling.grid(problem);
  for (int round = 0; round < std::max(problem.rounds(), 1); ++round) {
    launch(kernel, grid, stream, problem, tiling.slab, round,
           std::min(round + 1, problem.rounds()));
  }
}

}  // namespace

size_t workspace_bytes(const Recurrence& layer) {
  return 2 * Problem(layer, {}).shared_state_bytes() +
         sizeof(float2) * layer.directions * layer.batch * layer.hidden;
}

void run_recurrence(const Recurrence& layer, const RecurrenceBuffers& buffers,
                    cudaStream_t stream) {
  to_index(int64_t{2} * layer.steps);
  dispatch_float(layer.type, [&]<typename T>(T) { run<T>(Problem(layer, buffers), stream); });
}

}  // namespace mini_infer::cuda
