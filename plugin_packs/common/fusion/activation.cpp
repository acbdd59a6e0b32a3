#include "plugin_packs/common/fusion/activation.h"

#include <array>

#include "plugin_packs/common/onnx/elementwise.h"

namespace mini_infer::fusion {
namespace {

using namespace onnx_ops;

// In the order of ActivationKind.
constexpr std::array<std::string_view, 11> kNames = {"None",      "Relu", "Clip",    "LeakyRelu",
                                                     "Sigmoid",   "Tanh", "Silu",    "HardSigmoid",
                                                     "HardSwish", "Gelu", "GeluTanh"};

}  // namespace

ActivationParam ActivationParam::from(const Activation& activation) {
  return {std::string(kNames[static_cast<size_t>(activation.kind)]), activation.alpha,
          activation.beta};
}

Activation ActivationParam::get() const {
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  require(found != kNames.end(), "there is no activation named '", name, "'");
  return {static_cast<ActivationKind>(found - kNames.begin()), alpha, beta};
}

Activation activation_of(Node node) {
  using enum ActivationKind;

  if (node.is("Relu")) {
    return {kRelu};
  }
  if (node.is("Sigmoid")) {
    return {kSigmoid};
  }
  if (node.is("Tanh")) {
    return {kTanh};
  }
  if (node.is("HardSwish")) {
    return {kHardSwish};
  }
  if (node.is("Gelu")) {
    return {node.param<GeluParam>().uses_tanh() ? kGeluTanh : kGelu};
  }
  if (node.is("Swish") && node.param<AlphaParam>().alpha == 1) {
    return {kSilu};
  }
  if (node.is("LeakyRelu")) {
    return {kLeakyRelu, node.param<LeakyReluParam>().alpha};
  }
  if (node.is("HardSigmoid")) {
    const auto param = node.param<HardSigmoidParam>();
    return {kHardSigmoid, param.alpha, param.beta};
  }
  if (node.is("Clip")) {
    const auto bounds = constant_clip_bounds(node);
    if (bounds && bounds->low <= bounds->high) {
      return {kClip, bounds->low, bounds->high};
    }
  }
  return {};
}

}  // namespace mini_infer::fusion
