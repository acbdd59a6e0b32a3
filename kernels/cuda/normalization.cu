#include "kernels/cuda/normalization.h"

#include <algorithm>

#include "kernels/cuda/device/indexer.cuh"
#include "kernels/cuda/device/numeric.cuh"
#include "kernels/cuda/device/warp.cuh"

namespace mini_infer::cuda {
namespace {

constexpr int kMaxRowThreads = 512;

Grid block_per_row(int64_t rows, int64_t wanted_threads) {
  const int64_t warps = std::min<int64_t>(ceil_div(wanted_threads, kWarpSize), kMaxRowThreads / 32);
  return {dim3(warps == 0 ? 0 : to_index(rows)), dim3(warps * kWarpSize)};
}

template <typename T>
__global__ void softmax_kernel(int length, Divisor inner, bool logarithm, const T* x, T* y) {
  __shared__ float scratch[3][kWarpSize];
  wait_for_previous_kernel();
  int outer = blockIdx.x;
  const int column = inner.split(outer);
  const int stride = inner.value();
  x += outer * length * stride + column;
  y += outer * length * stride + column;

  float largest = -INFINITY;
  for (int i = threadIdx.x; i < length; i += blockDim.x) {
    largest = fmaxf(largest, x[i * stride]);
  }
  largest = block_reduce<Max>(largest, scratch[0]);

  // For the logarithm the maxima, whose weights are 1, are counted apart: they would swamp the
  // rest.
  float total = 0;
  float maxima = 0;
  for (int i = threadIdx.x; i < length; i += blockDim.x) {
    const float shifted = static_cast<float>(x[i * stride]) - largest;
    (logarithm && shifted == 0 ? maxima : total) += expf(shifted);
  }
  total = block_reduce<Sum>(total, scratch[1]);

  const float normalizer =
      logarithm ? log1pf(total + (block_reduce<Sum>(maxima, scratch[2]) - 1)) : 1 / total;
  for (int i = threadIdx.x; i < length; i += blockDim.x) {
    const float shifted = static_cast<float>(x[i * stride]) - largest;
    y[i * stride] = logarithm ? shifted - normalizer : expf(shifted) * normalizer;
  }
}

// The variance is taken around the mean, in a second pass, so that a large mean costs no
// precision. A thread keeps its first vector in registers, which for most rows is all it has.
template <typename T, int N>
__global__ void __launch_bounds__(kMaxRowThreads) layer_norm_kernel(LayerNormArguments arguments) {
  using Values = Vector<float, N>;
  __shared__ float scratch[2][kWarpSize];
  wait_for_previous_kernel();
  const int length = arguments.length;
  const int64_t row = blockIdx.x * arguments.length;
  const int first = threadIdx.x * N;
  const int step = blockDim.x * N;

  const auto read_input = [&](int i) {
    Values values = load<N>(static_cast<const T*>(arguments.x) + row + i);
    if (arguments.residual != nullptr) {
      values += load<N>(static_cast<const T*>(arguments.residual) + row + i);
    }
    return values;
  };
  const auto read_parameter = [&](const void* parameter, int i) {
    return parameter != nullptr ? load<N>(static_cast<const T*>(parameter) + i) : Values{};
  };

  Values kept = {};
  Values scale = {};
  Values bias = {};
  if (first < length) {
    kept = read_input(first);
    scale = read_parameter(arguments.scale, first);
    bias = read_parameter(arguments.bias, first);
  }
  const auto mean_of = [&](auto term, float (&space)[kWarpSize]) {
    float total = 0;
    for (int i = first; i < length; i += step) {
      const Values values = i == first ? kept : read_input(i);
#pragma unroll
      for (int lane = 0; lane < N; ++lane) {
        total += term(values[lane]);
      }
    }
    return block_reduce<Sum>(total, space) / length;
  };

  const float mean = arguments.subtract_mean ? mean_of([](float x) { return x; }, scratch[0]) : 0;
  const float variance = mean_of([=](float x) { return (x - mean) * (x - mean); }, scratch[1]);
  const float inverse_deviation = rsqrtf(variance + arguments.epsilon);

  for (int i = first; i < length; i += step) {
    if (i != first) {
      kept = read_input(i);
      scale = read_parameter(arguments.scale, i);
      bias = read_parameter(arguments.bias, i);
    }
    if (arguments.sum != nullptr) {
      store(static_cast<T*>(arguments.sum) + row + i, kept);
    }
#pragma unroll
    for (int lane = 0; lane < N; ++lane) {
      kept[lane] = (kept[lane] - mean) * inverse_deviation * scale[lane] + bias[lane];
    }
    store(static_cast<T*>(arguments.y) + row + i, kept);
  }
}

template <typename T, int N>
__global__ void __launch_bounds__(kMaxRowThreads)
    group_norm_kernel(GroupNormArguments arguments, Divisor pixels) {
  __shared__ float scratch[2][kWarpSize];
  wait_for_previous_kernel();
  const int length = arguments.group_channels * arguments.pixels;
  const T* x = static_cast<const T*>(arguments.x) + blockIdx.x * length;
  T* y = static_cast<T*>(arguments.y) + blockIdx.x * length;

  const auto mean_of = [&](auto term, float (&space)[kWarpSize]) {
    float total = 0;
#pragma unroll 4
    for (int i = threadIdx.x * N; i < length; i += blockDim.x * N) {
      const Vector<float, N> values = load<N>(x + i);
      for (const float value : values.lanes) {
        total += term(value);
      }
    }
    return block_reduce<Sum>(total, space) / length;
  };
  const float mean = mean_of([](float value) { return value; }, scratch[0]);
  const float variance =
      mean_of([=](float value) { return (value - mean) * (value - mean); }, scratch[1]);
  const float inverse_deviation = rsqrtf(variance + arguments.epsilon);

  const int first_channel =
      blockIdx.x % static_cast<int>(arguments.groups) * arguments.group_channels;
  for (int i = threadIdx.x * N; i < length; i += blockDim.x * N) {
    const int channel = first_channel + pixels.divide(i);
    const float scale = static_cast<const T*>(arguments.scale)[channel];
    const float bias = static_cast<const T*>(arguments.bias)[channel];
    Vector<float, N> values = load<N>(x + i);
    for (float& value : values.lanes) {
      value = (value - mean) * inverse_deviation * scale + bias;
    }
    store(y + i, values);
  }
}

template <typename T>
__global__ void batch_norm_kernel(int count, Divisor channels, Divisor inner,
                                  BatchNormParameters parameters, const T* x, T* y) {
  wait_for_previous_kernel();
  const int index = global_thread_index();
  if (index >= count) {
    return;
  }
  int position = inner.divide(index);
  const int channel = channels.split(position);
  const float gain =
      parameters.scale[channel] * rsqrtf(parameters.variance[channel] + parameters.epsilon);
  y[index] =
      (static_cast<float>(x[index]) - parameters.mean[channel]) * gain + parameters.bias[channel];
}

}  // namespace

void softmax(Type type, const AxisSplit& shape, bool logarithm, const void* x, void* y,
             cudaStream_t stream) {
  constexpr int kElementsPerThread = 4;
  to_index(shape.outer * shape.length * shape.inner);
  const Grid grid =
      block_per_row(shape.outer * shape.inner, ceil_div(shape.length, kElementsPerThread));
  dispatch_float(type, [&]<typename T>(T) {
    launch(softmax_kernel<T>, grid, stream, to_index(shape.length), Divisor(shape.inner), logarithm,
           static_cast<const T*>(x), static_cast<T*>(y));
  });
}

void layer_norm(const LayerNormArguments& arguments, cudaStream_t stream) {
  dispatch_float(arguments.type, [&]<typename T>(T) {
    const bool wide = to_index(arguments.length) % kLanes<T> == 0 && is_aligned(arguments.x) &&
                      is_aligned(arguments.residual) && is_aligned(arguments.scale) &&
                      is_aligned(arguments.bias) && is_aligned(arguments.y) &&
                      is_aligned(arguments.sum);
    launch(wide ? layer_norm_kernel<T, kLanes<T>> : layer_norm_kernel<T, 1>,
           block_per_row(arguments.rows, arguments.length / (wide ? kLanes<T> : 1)), stream,
           arguments);
  });
}

void group_norm(const GroupNormArguments& arguments, cudaStream_t stream) {
  const int64_t rows = arguments.batch * arguments.groups;
  const int64_t length = arguments.group_channels * arguments.pixels;
  to_index(rows * length);
  dispatch_float(arguments.type, [&]<typename T>(T) {
    const bool wide =
        arguments.pixels % kLanes<T> == 0 && is_aligned(arguments.x) && is_aligned(arguments.y);
    launch(wide ? group_norm_kernel<T, kLanes<T>> : group_norm_kernel<T, 1>,
           block_per_row(rows, length / (wide ? kLanes<T> : 1)), stream, arguments,
           Divisor(arguments.pixels));
  });
}

void batch_norm(Type type, const AxisSplit& shape, const BatchNormParameters& parameters,
                const void* x, void* y, cudaStream_t stream) {
  const int count = to_index(shape.outer * shape.length * shape.inner);
  dispatch_float(type, [&]<typename T>(T) {
    launch(batch_norm_kernel<T>, thread_per_item(count), stream, count, Divisor(shape.length),
           Divisor(shape.inner), parameters, static_cast<const T*>(x), static_cast<T*>(y));
  });
}

}  // namespace mini_infer::cuda
