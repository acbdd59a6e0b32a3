// The element-wise function with which a fused convolution or linear layer ends.
#pragma once

#include "mini_infer/sdk.h"

namespace mini_infer::fusion {

// Each has the meaning of the ONNX operator of that name, NaN included.
enum class ActivationKind {
  kNone,
  kRelu,
  kClip,       // to [alpha, beta]; alpha <= beta, and either may be infinite
  kLeakyRelu,  // alpha is the slope below zero
  kSigmoid,
  kTanh,
  kSilu,         // x * sigmoid(x)
  kHardSigmoid,  // alpha * x + beta, clipped to [0, 1]
  kHardSwish,
  kGelu,
  kGeluTanh,
};

struct Activation {
  ActivationKind kind = ActivationKind::kNone;
  float alpha = 0;
  float beta = 0;

  explicit operator bool() const { return kind != ActivationKind::kNone; }

  // As a kernel library's own struct, which has the same members and names for the kinds.
  template <class Other>
  Other as() const {
    using Kind = typename Other::Kind;
    constexpr Kind kKinds[] = {Kind::kNone,      Kind::kRelu, Kind::kClip,    Kind::kLeakyRelu,
                               Kind::kSigmoid,   Kind::kTanh, Kind::kSilu,    Kind::kHardSigmoid,
                               Kind::kHardSwish, Kind::kGelu, Kind::kGeluTanh};
    return {kKinds[static_cast<int>(kind)], alpha, beta};
  }
};

// An Activation as a node's fields.
struct ActivationParam {
  std::string name = "None";
  float alpha = 0;
  float beta = 0;

  static ActivationParam from(const Activation& activation);

  // Refuses an unknown name.
  Activation get() const;

  void fields(sdk::Fields& field, const char* name_field = "activation",
              const char* alpha_field = "activation_alpha",
              const char* beta_field = "activation_beta") {
    field(name_field, name);
    field(alpha_field, alpha);
    field(beta_field, beta);
  }
};

// What a node computes, or kNone if it is no activation with constant parameters.
Activation activation_of(sdk::Node node);

}  // namespace mini_infer::fusion
