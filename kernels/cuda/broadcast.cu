#include "kernels/cuda/device/indexer.cuh"
#include "kernels/cuda/device/numeric.cuh"
#include "kernels/cuda/elementwise.h"

namespace mini_infer::cuda {
namespace {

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

__device__ int64_t apply(BinaryOp op, int64_t a, int64_t b) {
  switch (op) {
    case BinaryOp::kAdd:
      return a + b;
    case BinaryOp::kSub:
      return a - b;
    case BinaryOp::kMul:
      return a * b;
    case BinaryOp::kPow:
      return integer_power(a, b);
    case BinaryOp::kMin:
      return min(a, b);
    case BinaryOp::kMax:
      return max(a, b);
    case BinaryOp::kPRelu:
      return a < 0 ? a * b : a;
    default:
      break;
  }
  if (b == 0) {
    return 0;
  }
  const int64_t quotient = a / b;
  const int64_t remainder = a - quotient * b;
  if (op == BinaryOp::kDiv) {
    return quotient;
  }
  const bool changes_sign = op == BinaryOp::kModulo && remainder != 0 && (remainder < 0) != (b < 0);
  return changes_sign ? remainder + b : remainder;
}

template <typename T>
__global__ void binary_kernel(BinaryOp op, int count, Indexer<2> indexer, const T* a, const T* b,
                              T* y) {
  wait_for_previous_kernel();
  const int index = global_thread_index();
  if (index < count) {
    const Offsets<2> offsets = indexer(index);
    y[index] = apply(op, a[offsets.of[0]], b[offsets.of[1]]);
  }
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

template <typename T>
__global__ void test_kernel(Predicate predicate, int count, const T* x, bool* y) {
  wait_for_previous_kernel();
  const int index = global_thread_index();
  if (index < count) {
    const auto value = static_cast<float>(x[index]);
    y[index] = predicate == Predicate::kNot ? value == 0 : isnan(value);
  }
}

template <typename T>
__global__ void triangle_kernel(int count, Divisor rows, Divisor columns, Triangle triangle,
                                const T* x, T* y) {
  wait_for_previous_kernel();
  const int index = global_thread_index();
  if (index < count) {
    int matrix = index;
    const int column = columns.split(matrix);
    const int diagonal = column - rows.split(matrix);
    const bool kept =
        triangle.upper ? diagonal >= triangle.diagonal : diagonal <= triangle.diagonal;
    y[index] = kept ? x[index] : T{};
  }
}

}  // namespace

void integer_binary(BinaryOp op, Type type, const Shape& shape, const Operand& a, const Operand& b,
                    void* y, cudaStream_t stream) {
  const int count = to_index(element_count(shape));
  const Indexer<2> indexer(Walk<2>(shape, {a.strides, b.strides}));
  const auto run = [&]<typename T>(T) {
    launch(binary_kernel<T>, thread_per_item(count), stream, op, count, indexer,
           static_cast<const T*>(a.data), static_cast<const T*>(b.data), static_cast<T*>(y));
  };
  if (type == Type::kInt64) {
    run(int64_t{});
  } else {
    run(int32_t{});
  }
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

void test(Predicate predicate, Type type, int64_t count, const void* x, bool* y,
          cudaStream_t stream) {
  const auto run = [&]<typename T>(T) {
    launch(test_kernel<T>, thread_per_item(count), stream, predicate, to_index(count),
           static_cast<const T*>(x), y);
  };
  if (type == Type::kBool) {
    run(uint8_t{});
  } else {
    dispatch_float(type, run);
  }
}

void keep_triangle(size_t element_size, const Triangle& triangle, const void* x, void* y,
                   cudaStream_t stream) {
  const int count = to_index(triangle.matrices * triangle.rows * triangle.columns);
  dispatch_size(element_size, [&]<typename T>(T) {
    launch(triangle_kernel<T>, thread_per_item(count), stream, count, Divisor(triangle.rows),
           Divisor(triangle.columns), triangle, static_cast<const T*>(x), static_cast<T*>(y));
  });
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
