#include "kernels/cuda/device/indexer.cuh"
#include "kernels/cuda/device/numeric.cuh"
#include "kernels/cuda/elementwise.h"

namespace mini_infer::cuda {
namespace {

__device__ __noinline__ float power(float base, float exponent) {
  return exponent == 2 ? base * base : powf(base, exponent);
}

__device__ int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) {
    return 0;
  }
  uint64_t result = 1;
  uint64_t square = base;
  for (uint64_t bits = exponent < 0 ? exponent & 1 : exponent; bits != 0; bits >>= 1) {
    result *= (bits & 1) != 0 ? square : 1;
    square *= square;
  }
  return result;
}

template <typename T, int N, typename Function>
__device__ void combine(Vector<T, N>& a, const Vector<T, N>& b, Function function) {
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    a[lane] = function(a[lane], b[lane]);
  }
}

template <typename T, int N>
__device__ void apply(BinaryOp op, Vector<T, N>& left, const Vector<T, N>& right) {
  switch (op) {
    case BinaryOp::kAdd:
      return combine(left, right, [](T a, T b) { return a + b; });
    case BinaryOp::kSub:
      return combine(left, right, [](T a, T b) { return a - b; });
    case BinaryOp::kMul:
      return combine(left, right, [](T a, T b) { return a * b; });
    case BinaryOp::kDiv:
      return combine(left, right,
                     [](T a, T b) { return std::is_integral_v<T> && b == 0 ? T{0} : a / b; });
    case BinaryOp::kPow:
      if constexpr (std::is_integral_v<T>) {
        return combine(left, right, [](T a, T b) { return integer_power(a, b); });
      } else {
        return combine(left, right, [](T a, T b) { return power(a, b); });
      }
    case BinaryOp::kMin:
      return combine(left, right, [](T a, T b) { return minimum(a, b); });
    case BinaryOp::kMax:
      return combine(left, right, [](T a, T b) { return maximum(a, b); });
    case BinaryOp::kPRelu:
      return combine(left, right, [](T a, T b) { return a < 0 ? a * b : a; });
  }
}

template <typename T>
struct BinaryInput {
  const T* data;
  bool repeats;  // along the innermost axis

  template <int N>
  __device__ Vector<Compute<T>, N> read(int64_t offset) const {
    if (!repeats) {
      return load<N>(data + offset);
    }
    Vector<Compute<T>, N> values;
    const auto value = static_cast<Compute<T>>(data[offset]);
#pragma unroll
    for (int lane = 0; lane < N; ++lane) {
      values[lane] = value;
    }
    return values;
  }
};

template <typename T, int N>
__global__ void binary_kernel(BinaryOp op, int vectors, Indexer<2> indexer, BinaryInput<T> a,
                              BinaryInput<T> b, T* y) {
  wait_for_previous_kernel();
  if (global_thread_index() >= vectors) {
    return;
  }
  const int index = global_thread_index() * N;
  const Offsets<2> offsets = indexer(index);
  auto values = a.template read<N>(offsets.of[0]);
  apply(op, values, b.template read<N>(offsets.of[1]));
  store(y + index, values);
}

template <typename T>
__device__ bool holds(Comparison op, T a, T b) {
  switch (op) {
    case Comparison::kEqual:
      return a == b;
    case Comparison::kLess:
      return a < b;
    case Comparison::kLessOrEqual:
      return a <= b;
    case Comparison::kGreater:
      return a > b;
    case Comparison::kGreaterOrEqual:
      return a >= b;
    case Comparison::kAnd:
      return a != 0 && b != 0;
    case Comparison::kOr:
      return a != 0 || b != 0;
    case Comparison::kXor:
      return (a != 0) != (b != 0);
  }
  return false;
}

template <typename T>
__global__ void compare_kernel(Comparison op, int count, Indexer<2> indexer, const T* a, const T* b,
                               bool* y) {
  wait_for_previous_kernel();
  const int index = global_thread_index();
  if (index < count) {
    const Offsets<2> offsets = indexer(index);
    y[index] = holds<Compute<T>>(op, a[offsets.of[0]], b[offsets.of[1]]);
  }
}

template <typename T>
__global__ void where_kernel(int count, Indexer<3> indexer, const uint8_t* condition,
                             const T* if_true, const T* if_false, T* y) {
  wait_for_previous_kernel();
  const int index = global_thread_index();
  if (index < count) {
    const Offsets<3> offsets = indexer(index);
    y[index] = condition[offsets.of[0]] != 0 ? if_true[offsets.of[1]] : if_false[offsets.of[2]];
  }
}

}  // namespace

void binary(BinaryOp op, Type type, const Shape& shape, const Operand& a, const Operand& b, void* y,
            cudaStream_t stream) {
  const Walk<2> walk(shape, {a.strides, b.strides});
  dispatch_number(type, [&]<typename T>(T) {
    // Integers are masks and positions, too few to be worth a second kernel.
    constexpr int kWidth = std::is_integral_v<T> ? 1 : kLanes<T>;
    const BinaryInput<T> left{static_cast<const T*>(a.data), walk.inner_stride(0) == 0};
    const BinaryInput<T> right{static_cast<const T*>(b.data), walk.inner_stride(1) == 0};
    const bool wide = walk.axes.front().size % kWidth == 0 && is_aligned(y) &&
                      (left.repeats || (walk.has_runs(0, kWidth) && is_aligned(a.data))) &&
                      (right.repeats || (walk.has_runs(1, kWidth) && is_aligned(b.data)));
    const int vectors = to_index(element_count(shape)) / (wide ? kWidth : 1);
    launch(wide ? binary_kernel<T, kWidth> : binary_kernel<T, 1>, thread_per_item(vectors), stream,
           op, vectors, Indexer<2>(walk), left, right, static_cast<T*>(y));
  });
}

void compare(Comparison op, Type type, const Shape& shape, const Operand& a, const Operand& b,
             bool* y, cudaStream_t stream) {
  const int count = to_index(element_count(shape));
  const Indexer<2> indexer(Walk<2>(shape, {a.strides, b.strides}));
  const auto run = [&]<typename T>(T) {
    launch(compare_kernel<T>, thread_per_item(count), stream, op, count, indexer,
           static_cast<const T*>(a.data), static_cast<const T*>(b.data), y);
  };
  if (type == Type::kBool) {
    run(uint8_t{});
  } else {
    dispatch_number(type, run);
  }
}

void where(size_t element_size, const Shape& shape, const Operand& condition,
           const Operand& if_true, const Operand& if_false, void* y, cudaStream_t stream) {
  const int count = to_index(element_count(shape));
  const Indexer<3> indexer(Walk<3>(shape, {condition.strides, if_true.strides, if_false.strides}));
  dispatch_size(element_size, [&]<typename T>(T) {
    launch(where_kernel<T>, thread_per_item(count), stream, count, indexer,
           static_cast<const uint8_t*>(condition.data), static_cast<const T*>(if_true.data),
           static_cast<const T*>(if_false.data), static_cast<T*>(y));
  });
}

}  // namespace mini_infer::cuda
