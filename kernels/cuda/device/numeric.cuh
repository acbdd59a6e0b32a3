#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cfloat>
#include <type_traits>

#include "kernels/cuda/error.h"
#include "kernels/cuda/types.h"

namespace mini_infer::cuda {

// The largest finite value of a float type.
template <typename T>
constexpr float kLargest = FLT_MAX;
template <>
inline constexpr float kLargest<__half> = 65504.0F;
template <>
inline constexpr float kLargest<__nv_bfloat16> = 3.38953139e38F;

// The type that arithmetic on T is done in: fp32 for every float.
template <typename T>
using Compute = std::conditional_t<std::is_integral_v<T>, T, float>;

template <typename T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <typename T, int N>
struct alignas(sizeof(T) * N) Vector {
  T lanes[N];

  __device__ T& operator[](int lane) { return lanes[lane]; }
  __device__ const T& operator[](int lane) const { return lanes[lane]; }
};

template <typename To, typename From, int N>
__device__ Vector<To, N> convert_lanes(const Vector<From, N>& from) {
  Vector<To, N> to;
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    to[lane] = static_cast<To>(from[lane]);
  }
  return to;
}

// What a vector is moved as. Copying the struct would move 16-bit floats one by one.
template <typename T, int N>
using Bits =
    std::conditional_t<sizeof(T) * N == sizeof(uint4), uint4,
                       std::conditional_t<sizeof(T) * N == sizeof(uint2), uint2, Vector<T, N>>>;

// Reads N values with one access, as they are stored.
template <int N, typename T>
__device__ Vector<T, N> load_raw(const T* source) {
  const Bits<T, N> bits = *reinterpret_cast<const Bits<T, N>*>(source);
  return reinterpret_cast<const Vector<T, N>&>(bits);
}

template <int N, typename T>
__device__ Vector<Compute<T>, N> load(const T* source) {
  return convert_lanes<Compute<T>>(load_raw<N>(source));
}

template <typename T, typename Value, int N>
__device__ void store(T* destination, const Vector<Value, N>& values) {
  const Vector<T, N> narrowed = convert_lanes<T>(values);
  *reinterpret_cast<Bits<T, N>*>(destination) = reinterpret_cast<const Bits<T, N>&>(narrowed);
}

template <typename T, int N>
__device__ void operator+=(Vector<T, N>& sum, const Vector<T, N>& term) {
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    sum[lane] += term[lane];
  }
}

// Unlike fmaxf and fminf, these pass a NaN on.
template <typename T>
__device__ T maximum(T a, T b) {
  return (a > b || a != a) ? a : b;
}

template <typename T>
__device__ T minimum(T a, T b) {
  return (a < b || a != a) ? a : b;
}

// Each of these calls `function` with a value of the C++ type that `type` stands for.
template <typename Function>
void dispatch_16_bit_float(Type type, Function function) {
  if (type == Type::kFloat16) {
    function(__half{});
  } else if (type == Type::kBFloat16) {
    function(__nv_bfloat16{});
  } else {
    throw Error("this CUDA kernel does not take that element type");
  }
}

template <typename Function>
void dispatch_float(Type type, Function function) {
  if (type == Type::kFloat32) {
    function(float{});
  } else {
    dispatch_16_bit_float(type, function);
  }
}

template <typename Function>
void dispatch_number(Type type, Function function) {
  if (type == Type::kInt64) {
    function(int64_t{});
  } else if (type == Type::kInt32) {
    function(int32_t{});
  } else {
    dispatch_float(type, function);
  }
}

// For moving data, where only the size matters.
template <typename Function>
void dispatch_size(size_t bytes, Function function) {
  switch (bytes) {
    case 1:
      return function(uint8_t{});
    case 2:
      return function(uint16_t{});
    case 4:
      return function(uint32_t{});
    case 8:
      return function(uint64_t{});
    case 16:
      return function(uint4{});
    default:
      throw Error("the CUDA kernels cannot move elements of " + std::to_string(bytes) + " bytes");
  }
}

}  // namespace mini_infer::cuda
