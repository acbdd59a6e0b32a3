#pragma once

#include "kernels/cuda/device/activation.cuh"
#include "kernels/cuda/device/pixels.cuh"
#include "kernels/cuda/products/convolution.h"

namespace mini_infer::cuda {

// What a kernel needs that finds each output's window for itself.
template <typename T>
struct DirectProblem {
  WindowLocator windows;
  DepthLocator stack;
  Divisor output_channels;
  int outputs;
  Activation activation;
  const T* x;
  const T* weights;
  const T* bias;
  const T* residual;
  T* y;

  DirectProblem(const Convolution& convolution, const ConvolutionBuffers& buffers)
      : windows(convolution.height, convolution.width),
        stack(convolution.depth),
        output_channels(convolution.output_channels),
        outputs(to_index(convolution.output_pixels() * convolution.output_channels)),
        activation(convolution.activation),
        x(static_cast<const T*>(buffers.x)),
        weights(static_cast<const T*>(buffers.weights)),
        bias(static_cast<const T*>(buffers.bias)),
        residual(static_cast<const T*>(buffers.residual)),
        y(static_cast<T*>(buffers.y)) {
    to_index(convolution.input_pixels() * convolution.input_channels);
    to_index(convolution.output_channels * convolution.filter_length());
  }

  template <int N>
  __device__ Vector<float, N> addends(int offset, int channel) const {
    Vector<float, N> values = bias != nullptr ? load<N>(bias + channel) : Vector<float, N>{};
    if (residual != nullptr) {
      values += load<N>(residual + offset);
    }
    return values;
  }
};

}  // namespace mini_infer::cuda
