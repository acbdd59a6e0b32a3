#include "kernels/cuda/device/activation.cuh"
#include "kernels/cuda/device/indexer.cuh"
#include "kernels/cuda/elementwise.h"

namespace mini_infer::cuda {
namespace {

// Not inlined: one copy of the long functions serves every lane and type.
__device__ __noinline__ float apply(UnaryOp op, float x) {
  switch (op) {
    case UnaryOp::kAbs:
      return fabsf(x);
    case UnaryOp::kNeg:
      return -x;
    case UnaryOp::kSqrt:
      return sqrtf(x);
    case UnaryOp::kReciprocal:
      return 1 / x;
    case UnaryOp::kExp:
      return expf(x);
    case UnaryOp::kLog:
      return logf(x);
    case UnaryOp::kErf:
      return erff(x);
    case UnaryOp::kSin:
      return sinf(x);
    case UnaryOp::kCos:
      return cosf(x);
    case UnaryOp::kFloor:
      return floorf(x);
    case UnaryOp::kCeil:
      return ceilf(x);
    case UnaryOp::kRound:
      return rintf(x);
    case UnaryOp::kSoftplus:
      return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
  }
  return x;
}

template <typename T, int N>
__global__ void unary_kernel(UnaryOp op, int vectors, const T* x, T* y) {
  wait_for_previous_kernel();
  const int index = global_thread_index();
  if (index >= vectors) {
    return;
  }
  Vector<float, N> values = load<N>(x + index * N);
  transform(values, [=](float value) { return apply(op, value); });
  store(y + index * N, values);
}

template <typename T, int N>
__global__ void bias_activation_kernel(Activation activation, int vectors, Divisor channels,
                                       const T* x, const T* bias, const T* residual, T* y) {
  wait_for_previous_kernel();
  if (global_thread_index() >= vectors) {
    return;
  }
  const int offset = global_thread_index() * N;
  Vector<float, N> values = load<N>(x + offset);
  if (bias != nullptr) {
    int position = offset;
    values += load<N>(bias + channels.split(position));
  }
  if (residual != nullptr) {
    values += load<N>(residual + offset);
  }
  activate(activation, values);
  store(y + offset, values);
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

}  // namespace

void unary(UnaryOp op, Type type, int64_t count, const void* x, void* y, cudaStream_t stream) {
  dispatch_float(type, [&]<typename T>(T) {
    const bool wide = count % kLanes<T> == 0 && is_aligned(x) && is_aligned(y);
    const int vectors = to_index(count) / (wide ? kLanes<T> : 1);
    launch(wide ? unary_kernel<T, kLanes<T>> : unary_kernel<T, 1>, thread_per_item(vectors), stream,
           op, vectors, static_cast<const T*>(x), static_cast<T*>(y));
  });
}

void bias_activation(const Activation& activation, Type type, int64_t count, int64_t channels,
                     const void* x, const void* bias, const void* residual, void* y,
                     cudaStream_t stream) {
  dispatch_float(type, [&]<typename T>(T) {
    const bool wide = (bias != nullptr ? channels : count) % kLanes<T> == 0 && is_aligned(x) &&
                      is_aligned(bias) && is_aligned(residual) && is_aligned(y);
    const int vectors = to_index(count) / (wide ? kLanes<T> : 1);
    launch(wide ? bias_activation_kernel<T, kLanes<T>> : bias_activation_kernel<T, 1>,
           thread_per_item(vectors), stream, activation, vectors, Divisor(channels),
           static_cast<const T*>(x), static_cast<const T*>(bias), static_cast<const T*>(residual),
           static_cast<T*>(y));
  });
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

}  // namespace mini_infer::cuda
