// The fields of elementwise operators.
#pragma once

#include <limits>

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

// For Cast and CastLike. A plugin needs none of it: the output has the type, and the other two
// fields concern 8-bit floats only.
struct CastParam {
  std::optional<int64_t> to;
  bool saturate = true;
  std::string round_mode = "up";

  void fields(Fields& field) {
    field("to", to);
    field("saturate", saturate);
    field("round_mode", round_mode);
  }
};

// The bounds are the optional inputs 1 and 2 from version 11. Where they cross, max wins.
struct ClipParam {
  std::optional<float> min;
  std::optional<float> max;

  void fields(Fields& field) {
    field("min", min);
    field("max", max);
  }
};

struct ClipBounds {
  float low;
  float high;
};

// A Clip node's bounds, infinite where it has none, unless a run decides them.
inline std::optional<ClipBounds> constant_clip_bounds(Node node) {
  const auto param = node.param<ClipParam>();
  const auto bound = [&](int index, float otherwise) -> std::optional<float> {
    const Value input = node.input(index);
    if (!input) {
      return otherwise;
    }
    return input.is_constant() ? std::optional(input.constant().scalar<float>()) : std::nullopt;
  };

  const auto low = bound(1, param.min.value_or(-std::numeric_limits<float>::infinity()));
  const auto high = bound(2, param.max.value_or(std::numeric_limits<float>::infinity()));
  return low && high ? std::optional(ClipBounds{*low, *high}) : std::nullopt;
}

struct LeakyReluParam {
  float alpha = 0.01F;

  void fields(Fields& field) { field("alpha", alpha); }
};

// For Elu, Celu, Swish and ThresholdedRelu.
struct AlphaParam {
  float alpha = 1;

  void fields(Fields& field) { field("alpha", alpha); }
};

struct HardSigmoidParam {
  float alpha = 0.2F;
  float beta = 0.5F;

  void fields(Fields& field) {
    field("alpha", alpha);
    field("beta", beta);
  }
};

struct SeluParam {
  float alpha = 1.67326319F;
  float gamma = 1.05070102F;

  void fields(Fields& field) {
    field("alpha", alpha);
    field("gamma", gamma);
  }
};

struct ShrinkParam {
  float bias = 0;
  float lambd = 0.5F;

  void fields(Fields& field) {
    field("bias", bias);
    field("lambd", lambd);
  }
};

struct GeluParam {
  std::string approximate = "none";

  void fields(Fields& field) { field("approximate", approximate); }

  bool uses_tanh() const { return choice("approximate", approximate, {"none", "tanh"}) == 1; }
};

struct IsInfParam {
  bool detect_negative = true;
  bool detect_positive = true;

  void fields(Fields& field) {
    field("detect_negative", detect_negative);
    field("detect_positive", detect_positive);
  }
};

struct ModParam {
  bool fmod = false;  // The result has the dividend's sign, and otherwise the divisor's.

  void fields(Fields& field) { field("fmod", fmod); }
};

struct BitShiftParam {
  std::string direction;

  void fields(Fields& field) { field.required("direction", direction); }

  bool leftward() const { return choice("direction", direction, {"RIGHT", "LEFT"}) == 1; }
};

}  // namespace mini_infer::onnx_ops
