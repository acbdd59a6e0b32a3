// FusedConv(X, W, bias?, residual?) -> Y
//
//   Y = activation(Conv(X, W, bias) + residual)
//
// Every Conv that the plugin accepts becomes one. Its W and bias need not be constants.
#pragma once

#include "plugin_packs/common/fusion/epilogue.h"
#include "plugin_packs/common/onnx/window.h"

namespace mini_infer::fusion {

inline constexpr const char* kFusedConv = "FusedConv";

struct FusedConvParam : onnx_ops::ConvParam {
  ActivationParam activation;

  void fields(sdk::Fields& field) {
    ConvParam::fields(field);
    activation.fields(field);
  }
};

sdk::Schema& register_fused_conv(const Target& target);

}  // namespace mini_infer::fusion
