#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/window.h"

namespace mini_infer::cpu {

// The output is channels-last, and so is the input unless it is planar (NCHW).
struct ConvShape {
  int64_t batch = 1;
  int64_t input_channels = 1;
  int64_t output_channels = 1;
  int64_t groups = 1;
  Window window;
  bool planar_input = false;
};

enum class ConvAlgorithm {
  kDirect,       // any shape
  kDepthwise,    // one input and one output channel in each group
  kWinograd2,    // 3x3 at stride 1, in tiles of 2x2 pixels: 2.25 times fewer multiplications
  kWinograd4,    // the same in tiles of 4x4: 4 times fewer, and weights 4 times as large
  kSmallGroups,  // several groups in a vector, each with as many inputs as outputs
};

struct ConvOperands {
  const float* input = nullptr;
  const float* packed_weights = nullptr;
  float* output = nullptr;
  Epilogue epilogue;
  float* workspace = nullptr;
};

// A convolution of one shape by one algorithm. Sizes are in floats.
class Convolution {
 public:
  virtual ~Convolution() = default;

  // The packing depends on the algorithm and the weights' shape, but not on the image's.
  virtual int64_t packed_size() const = 0;

  // `weights` is [output channel][input channel of the group][tap], as in ONNX.
  virtual void pack(const float* weights, float* packed, const Parallel& parallel) const = 0;

  virtual int64_t workspace_size() const = 0;
  virtual void run(const ConvOperands& operands, const Parallel& parallel) const = 0;
};

// Does not depend on the size of the image.
bool supports(ConvAlgorithm algorithm, const ConvShape& shape);

// The algorithm that should be fastest, by an estimate of arithmetic and memory traffic, followed
// by any that are too close to tell without timing.
std::vector<ConvAlgorithm> promising_algorithms(const ConvShape& shape, int32_t threads = 1);

// The algorithm must support the shape. It will run on at most `threads` threads.
std::unique_ptr<Convolution> make_convolution(ConvAlgorithm algorithm, const ConvShape& shape,
                                              int32_t threads);

// Here each input pixel adds to the outputs under its window, and the weights are
// [input channel][output channel of the group][tap]. Both images are channels-last, and the
// epilogue has only a bias.
std::unique_ptr<Convolution> make_transposed_convolution(const ConvShape& shape);

}  // namespace mini_infer::cpu
