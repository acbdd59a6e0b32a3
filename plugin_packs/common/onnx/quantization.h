// The operators on quantised tensors: real = (stored - zero_point) * scale.
#pragma once

#include "plugin_packs/common/onnx/window.h"

namespace mini_infer::onnx_ops {

// For QuantizeLinear and DequantizeLinear. The scale has one element, or one for each index along
// the axis, or with a block size the input's rank and one for each block along the axis.
struct QuantizeParam {
  enum Input { kData, kScale, kZeroPoint };

  int64_t axis = 1;
  int64_t block_size = 0;
  int64_t output_dtype = 0;
  int64_t precision = 0;  // The type in which to divide. By default, the scale's.
  bool saturate = true;   // Concerns 8-bit floats only.

  void fields(Fields& field) {
    field("axis", axis);
    field("block_size", block_size);
    field("output_dtype", output_dtype);
    field("precision", precision);
    field("saturate", saturate);
  }
};

// The inputs of MatMulInteger and ConvInteger. Both zero points are optional.
struct IntegerProduct {
  enum Input { kA, kB, kZeroPointOfA, kZeroPointOfB };
};

// The inputs of QLinearMatMul and QLinearConv. Only the latter has a bias.
struct QLinearProduct {
  enum Input {
    kA,
    kScaleOfA,
    kZeroPointOfA,
    kB,
    kScaleOfB,
    kZeroPointOfB,
    kScaleOfY,
    kZeroPointOfY,
    kBias
  };
};

}  // namespace mini_infer::onnx_ops
