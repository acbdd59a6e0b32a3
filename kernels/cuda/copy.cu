#include "kernels/cuda/copy.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "kernels/cuda/device/activation.cuh"
#include "kernels/cuda/device/indexer.cuh"

namespace mini_infer::cuda {
namespace {

// A Mover has read(offset) and write(offset, value). The walk's tensors are source and destination.
template <typename Mover>
__global__ void move_kernel(Mover mover, int count, Indexer<2> indexer) {
  constexpr int kTurns = Mover::kElementsPerThread;
  wait_for_previous_kernel();
  const int first = blockIdx.x * kBlockThreads * kTurns + threadIdx.x;

  // All loads come before the first store, so that they are in flight together.
  decltype(mover.read(0)) values[kTurns];
  int64_t places[kTurns];
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn) {
    const Offsets<2> offsets = indexer(min(first + turn * kBlockThreads, count - 1));
    values[turn] = mover.read(offsets.of[0]);
    places[turn] = offsets.of[1];
  }
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn) {
    if (first + turn * kBlockThreads < count) {
      mover.write(places[turn], values[turn]);
    }
  }
}

constexpr int kTileSide = 32;

// Matrices whose rows are dense in the source, and whose columns are dense in the destination.
struct Transposition {
  int rows;
  int columns;
  int64_t row_stride;     // in the source
  int64_t column_stride;  // in the destination
  Divisor row_tiles;
  Divisor column_tiles;
  Indexer<2> matrices;
};

template <typename Mover>
__global__ void transpose_kernel(Mover mover, Transposition shape) {
  constexpr int kWarps = kBlockThreads / kWarpSize;
  __shared__ decltype(mover.read(0)) tile[kTileSide][kTileSide + 1];
  int matrix = blockIdx.x;
  const int first_row = shape.row_tiles.split(matrix) * kTileSide;
  const int first_column = shape.column_tiles.split(matrix) * kTileSide;
  const Offsets<2> start = shape.matrices(matrix);
  const int lane = threadIdx.x % kWarpSize;
  const int warp = threadIdx.x / kWarpSize;
  wait_for_previous_kernel();

#pragma unroll
  for (int turn = 0; turn < kTileSide; turn += kWarps) {
    const int row = min(first_row + turn + warp, shape.rows - 1);
    const int column = min(first_column + lane, shape.columns - 1);
    tile[turn + warp][lane] = mover.read(start.of[0] + row * shape.row_stride + column);
  }
  __syncthreads();
#pragma unroll
  for (int turn = 0; turn < kTileSide; turn += kWarps) {
    const int row = first_row + lane;
    const int column = first_column + turn + warp;
    if (row < shape.rows && column < shape.columns) {
      mover.write(start.of[1] + column * shape.column_stride + row, tile[lane][turn + warp]);
    }
  }
}

// Empty unless both sides are dense along different axes, each long enough to fill tiles.
std::optional<Transposition> as_transposition(Walk<2> walk) {
  constexpr int64_t kShortestSide = kTileSide / 2;
  const Walk<2>::Axis rows = walk.axes.front();
  const auto found = std::find_if(walk.axes.begin() + 1, walk.axes.end(),
                                  [](const Walk<2>::Axis& axis) { return axis.strides[0] == 1; });
  if (found == walk.axes.end() || rows.strides[1] != 1 || rows.size < kShortestSide ||
      found->size < kShortestSide) {
    return std::nullopt;
  }
  const Walk<2>::Axis columns = *found;
  walk.axes.erase(found);
  walk.axes.erase(walk.axes.begin());
  return Transposition{to_index(rows.size),
                       to_index(columns.size),
                       rows.strides[0],
                       columns.strides[1],
                       Divisor(ceil_div(rows.size, kTileSide)),
                       Divisor(ceil_div(columns.size, kTileSide)),
                       Indexer<2>(walk)};
}

template <typename Mover>
void move(const Mover& mover, const Walk<2>& walk, int count, cudaStream_t stream) {
  if (const std::optional<Transposition> shape = as_transposition(walk)) {
    const int tiles = count / shape->rows / shape->columns * shape->row_tiles.value() *
                      shape->column_tiles.value();
    launch(transpose_kernel<Mover>, {dim3(tiles), dim3(kBlockThreads)}, stream, mover, *shape);
  } else {
    launch(move_kernel<Mover>, thread_per_item(ceil_div(count, Mover::kElementsPerThread)), stream,
           mover, count, Indexer<2>(walk));
  }
}

template <typename T>
struct Copier {
  static constexpr int kElementsPerThread = sizeof(T) < 8 ? 4 : 1;

  const T* source;
  T* destination;

  __device__ T read(int64_t offset) const { return source[offset]; }
  __device__ void write(int64_t offset, T value) const { destination[offset] = value; }
};

// Counts the walk in units of `lanes` elements.
void widen(Walk<2>& walk, int64_t lanes) {
  walk.axes.front().size /= lanes;
  for (size_t axis = 1; axis < walk.axes.size(); ++axis) {
    for (int64_t& stride : walk.axes[axis].strides) {
      stride /= lanes;
    }
  }
}

template <typename Value>
__device__ Value read_as(Type type, const void* data, int64_t offset) {
  switch (type) {
    case Type::kFloat32:
      return static_cast<const float*>(data)[offset];
    case Type::kFloat16:
      return static_cast<float>(static_cast<const __half*>(data)[offset]);
    case Type::kBFloat16:
      return static_cast<float>(static_cast<const __nv_bfloat16*>(data)[offset]);
    case Type::kInt64:
      return static_cast<const int64_t*>(data)[offset];
    case Type::kInt32:
      return static_cast<const int32_t*>(data)[offset];
    case Type::kInt8:
      return static_cast<const int8_t*>(data)[offset];
    case Type::kUint8:
      return static_cast<const uint8_t*>(data)[offset];
    default:
      return static_cast<const uint8_t*>(data)[offset] != 0;
  }
}

template <typename Value>
__device__ void write_as(Type type, void* data, int64_t index, Value value) {
  switch (type) {
    case Type::kFloat32:
      static_cast<float*>(data)[index] = static_cast<float>(value);
      break;
    case Type::kFloat16:
      static_cast<__half*>(data)[index] = static_cast<float>(value);
      break;
    case Type::kBFloat16:
      static_cast<__nv_bfloat16*>(data)[index] = static_cast<float>(value);
      break;
    case Type::kInt64:
      static_cast<int64_t*>(data)[index] = static_cast<int64_t>(value);
      break;
    case Type::kInt32:
      static_cast<int32_t*>(data)[index] = static_cast<int32_t>(value);
      break;
    case Type::kBool:
      static_cast<bool*>(data)[index] = value != 0;
      break;
    default:
      static_cast<uint8_t*>(data)[index] = static_cast<uint8_t>(static_cast<int64_t>(value));
  }
}

// The types are arguments, not template parameters: all threads take the same branch, and one
// kernel stands for 64.
template <typename Value>
struct Converter {
  static constexpr int kElementsPerThread = 1;

  Type from;
  const void* source;
  Type to;
  void* destination;
  float limit;

  __device__ Value read(int64_t offset) const { return read_as<Value>(from, source, offset); }

  __device__ void write(int64_t offset, Value value) const {
    if constexpr (std::is_same_v<Value, float>) {
      value = isinf(value) ? value : clip(value, -limit, limit);
    }
    write_as(to, destination, offset, value);
  }
};

// Nearly every run at a low precision starts and ends with one of these.
template <typename From, typename To>
struct VectorConverter {
  static constexpr int kElementsPerThread = 1;
  static constexpr int kLength = 4;

  const From* source;
  To* destination;
  float limit;

  __device__ Vector<float, kLength> read(int64_t offset) const {
    return load<kLength>(source + offset * kLength);
  }

  __device__ void write(int64_t offset, Vector<float, kLength> values) const {
    transform(values, [&](float x) { return isinf(x) ? x : clip(x, -limit, limit); });
    store(destination + offset * kLength, values);
  }
};

template <typename T>
__global__ void fill_kernel(int count, T value, T* y) {
  wait_for_previous_kernel();
  if (global_thread_index() < count) {
    y[global_thread_index()] = value;
  }
}

template <typename Value>
__global__ void range_kernel(Type type, int count, Value start, Value step, void* y) {
  wait_for_previous_kernel();
  const int index = global_thread_index();
  if (index < count) {
    write_as<Value>(type, y, index, start + index * step);
  }
}

float largest_value(Type type) {
  if (type == Type::kFloat16) {
    return kLargest<__half>;
  }
  return type == Type::kBFloat16 ? kLargest<__nv_bfloat16> : FLT_MAX;
}

// Between fp32 and a 16-bit float. False, and nothing is enqueued, unless the tensors have runs.
bool try_convert_vectors(Walk<2> walk, int count, const Converter<float>& scalar,
                         cudaStream_t stream) {
  constexpr int kLength = VectorConverter<float, __half>::kLength;
  const bool narrows = scalar.from == Type::kFloat32;
  const Type narrow = narrows ? scalar.to : scalar.from;
  if ((!narrows && scalar.to != Type::kFloat32) || !is_16_bit_float(narrow) ||
      !walk.has_runs(0, kLength) || !is_aligned(scalar.source) || !is_aligned(scalar.destination)) {
    return false;
  }
  widen(walk, kLength);
  const auto run = [&]<typename From, typename To>(From, To) {
    launch(move_kernel<VectorConverter<From, To>>, thread_per_item(count / kLength), stream,
           VectorConverter<From, To>{static_cast<const From*>(scalar.source),
                                     static_cast<To*>(scalar.destination), scalar.limit},
           count / kLength, Indexer<2>(walk));
  };
  dispatch_16_bit_float(narrow, [&](auto half) { narrows ? run(0.0F, half) : run(half, 0.0F); });
  return true;
}

}  // namespace

void strided_copy(size_t element_size, const Shape& shape, const Operand& source, void* destination,
                  const Strides& destination_strides, cudaStream_t stream) {
  Walk<2> walk(shape, {source.strides, destination_strides});
  int64_t lanes = kVectorBytes / element_size;
  while (lanes > 1 && !(walk.has_runs(0, lanes) && walk.has_runs(1, lanes) &&
                        is_aligned(source.data, lanes * element_size) &&
                        is_aligned(destination, lanes * element_size))) {
    lanes /= 2;
  }
  widen(walk, lanes);

  const int count = to_index(element_count(shape) / lanes);
  dispatch_size(lanes * element_size, [&]<typename T>(T) {
    move(Copier<T>{static_cast<const T*>(source.data), static_cast<T*>(destination)}, walk, count,
         stream);
  });
}

void convert(const Shape& shape, Type from, const Operand& source, Type to, void* destination,
             Overflow overflow, cudaStream_t stream) {
  const int count = to_index(element_count(shape));
  const float limit = overflow == Overflow::kSaturate ? largest_value(to) : FLT_MAX;
  const Walk<2> walk(shape, {source.strides, dense_strides(shape)});
  const Converter<float> converter{from, source.data, to, destination, limit};
  if (!is_float(from) && !is_float(to)) {
    move(Converter<int64_t>{from, source.data, to, destination}, walk, count, stream);
  } else if (!try_convert_vectors(walk, count, converter, stream)) {
    move(converter, walk, count, stream);
  }
}

void fill(size_t element_size, int64_t count, const void* value, void* y, cudaStream_t stream) {
  dispatch_size(element_size, [&]<typename T>(T bits) {
    std::memcpy(&bits, value, sizeof(T));
    launch(fill_kernel<T>, thread_per_item(count), stream, to_index(count), bits,
           static_cast<T*>(y));
  });
}

void integer_range(Type type, int64_t count, int64_t start, int64_t step, void* y,
                   cudaStream_t stream) {
  launch(range_kernel<int64_t>, thread_per_item(count), stream, type, to_index(count), start, step,
         y);
}

void float_range(Type type, int64_t count, float start, float step, void* y, cudaStream_t stream) {
  launch(range_kernel<float>, thread_per_item(count), stream, type, to_index(count), start, step,
         y);
}

}  // namespace mini_infer::cuda
