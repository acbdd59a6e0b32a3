#include "kernels/cuda/copy.h"

#include <cstring>

#include "kernels/cuda/device/indexer.cuh"
#include "kernels/cuda/device/numeric.cuh"

namespace mini_infer::cuda {
namespace {

template <typename T>
__global__ void copy_kernel(int count, Indexer<2> indexer, const T* source, T* destination) {
  wait_for_previous_kernel();
  const int index = global_thread_index();
  if (index < count) {
    const Offsets<2> offsets = indexer(index);
    destination[offsets.of[1]] = source[offsets.of[0]];
  }
}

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
__device__ void write_as(Type type, void* data, int index, Value value) {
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
__global__ void convert_kernel(int count, Indexer<1> indexer, Type from, const void* source,
                               Type to, void* destination, float limit) {
  wait_for_previous_kernel();
  const int index = global_thread_index();
  if (index >= count) {
    return;
  }
  Value value = read_as<Value>(from, source, indexer(index).of[0]);
  if constexpr (std::is_same_v<Value, float>) {
    if (fabsf(value) > limit && !isinf(value)) {
      value = copysignf(limit, value);
    }
  }
  write_as(to, destination, index, value);
}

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
  constexpr float kBFloat16Max = 3.38953139e38F;
  if (type == Type::kFloat16) {
    return kHalfMax;
  }
  return type == Type::kBFloat16 ? kBFloat16Max : FLT_MAX;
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
    launch(copy_kernel<T>, thread_per_item(count), stream, count, Indexer<2>(walk),
           static_cast<const T*>(source.data), static_cast<T*>(destination));
  });
}

void convert(const Shape& shape, Type from, const Operand& source, Type to, void* destination,
             Overflow overflow, cudaStream_t stream) {
  const int count = to_index(element_count(shape));
  const float limit = overflow == Overflow::kSaturate ? largest_value(to) : FLT_MAX;
  launch(is_float(from) || is_float(to) ? convert_kernel<float> : convert_kernel<int64_t>,
         thread_per_item(count), stream, count, Indexer<1>(Walk<1>(shape, {source.strides})), from,
         source.data, to, destination, limit);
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
