#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <string>
#include <vector>

#include "kernels/cuda/activation.h"
#include "kernels/cuda/types.h"
#include "kernels/cuda/window.h"

namespace mini_infer::cuda {

// y = activation(convolve(x, weights) + bias + residual), summed in fp32. Images are channels-last.
// Weights are [output channel, row, column, input channel of the group], except those of a
// depthwise convolution, which are [row, column, channel]. A volume has its depth before the rows.
struct Convolution {
  Type type = Type::kFloat32;
  bool allow_tf32 = false;
  int64_t batch = 1;
  int64_t input_channels = 1;
  int64_t output_channels = 1;
  int64_t groups = 1;
  WindowAxis height;
  WindowAxis width;
  WindowAxis depth;
  bool has_bias = false;
  bool has_residual = false;
  Activation activation;

  // No kernel in the stream writes them, so they may be read before the previous kernel ends.
  bool weights_are_constant = false;

  // x is a channels-first fp32 image, as a model's input is. See takes_planar_input.
  bool input_is_planar = false;

  bool is_depthwise() const { return groups == input_channels && groups == output_channels; }
  bool is_volume() const { return !depth.is_pointwise() || depth.input != 1; }
  int64_t input_pixels() const { return batch * depth.input * height.input * width.input; }
  int64_t output_pixels() const { return batch * depth.output * height.output * width.output; }
  int64_t taps() const { return int64_t{depth.size} * height.size * width.size; }
  int64_t filter_length() const { return input_channels / groups * taps(); }
  int64_t multiplications() const { return output_pixels() * output_channels * filter_length(); }
};

// All of one type, and aligned to 16 bytes.
struct ConvolutionBuffers {
  const void* x = nullptr;
  const void* weights = nullptr;
  const void* bias = nullptr;
  const void* residual = nullptr;
  void* y = nullptr;
  void* workspace = nullptr;
};

// One way to run one convolution. It runs on the stream of the cuDNN handle that made it.
class ConvolutionPlan {
 public:
  virtual ~ConvolutionPlan() = default;
  virtual size_t workspace_bytes() const { return 0; }

  // Whether y may be the residual's memory.
  virtual bool may_overwrite_residual() const { return true; }

  virtual void run(const ConvolutionBuffers& buffers, cudaStream_t stream) const = 0;
};

// A volume whose window is flat along some axis as images, which have faster kernels.
Convolution flattened(Convolution convolution);

// Whether input_is_planar may be set. The image's size and the batch do not matter.
bool takes_planar_input(const Convolution& convolution);

// The stable names of the ways that are worth timing.
std::vector<std::string> convolution_tactics(const Convolution& convolution, cudnnHandle_t cudnn);

// Without a tactic, or with one that does not suit these shapes, heuristics choose.
std::unique_ptr<ConvolutionPlan> plan_convolution(const Convolution& convolution,
                                                  const std::string& tactic, cudnnHandle_t cudnn);

}  // namespace mini_infer::cuda
