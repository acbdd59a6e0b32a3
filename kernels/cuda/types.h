#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace mini_infer::cuda {

enum class Type { kFloat32, kFloat16, kBFloat16, kInt64, kInt32, kInt8, kUint8, kBool };

constexpr bool is_16_bit_float(Type type) {
  return type == Type::kFloat16 || type == Type::kBFloat16;
}

constexpr bool is_float(Type type) {
  return type == Type::kFloat32 || is_16_bit_float(type);
}

constexpr size_t size_of(Type type) {
  switch (type) {
    case Type::kInt64:
      return 8;
    case Type::kFloat32:
    case Type::kInt32:
      return 4;
    case Type::kFloat16:
    case Type::kBFloat16:
      return 2;
    default:
      return 1;
  }
}

// What becomes of a finite value that a 16-bit float cannot hold.
enum class Overflow { kInfinity, kSaturate };

using Shape = std::vector<int64_t>;

// In elements. Zero repeats an axis, and a negative stride walks it backwards.
using Strides = std::vector<int64_t>;

// An input that is read along the axes of some other shape, usually the output's.
struct Operand {
  const void* data = nullptr;
  Strides strides;
};

// A dense tensor seen as three axes, of which the middle one matters.
struct AxisSplit {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

inline int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    count *= size;
  }
  return count;
}

inline Strides dense_strides(const Shape& shape) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

// The strides that read a dense tensor of `shape` as if broadcast to `rank` axes.
inline Strides broadcast_strides(const Shape& shape, size_t rank) {
  Strides strides = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) {
      strides[axis] = 0;
    }
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

// The widest access that a thread can make.
constexpr size_t kVectorBytes = 16;

inline bool is_aligned(const void* pointer, size_t bytes = kVectorBytes) {
  return reinterpret_cast<uintptr_t>(pointer) % bytes == 0;
}

}  // namespace mini_infer::cuda
