// Quantised operands, and their product.
#pragma once

#include "plugin_packs/microsoft_ops/translation.h"

namespace mini_infer::microsoft_ops {

// real = (stored - zero_point) * scale, where the zero point may be left out.
struct Quantized {
  Value stored;
  Value scale;
  Value zero_point;

  // From three inputs in a row.
  static Quantized read(Node node, int first) {
    return {node.input(first), node.input(first + 1), node.input(first + 2)};
  }

  Value dequantize(Builder& build, int64_t axis = 1) const {
    return build.op("DequantizeLinear", {stored, scale, zero_point}, with_field("axis", axis));
  }
};

inline Quantized quantize_dynamically(Builder& build, Value x) {
  const Node node = build.node("DynamicQuantizeLinear", {build.widen(x)}, 3);
  return {node.output(0), node.output(1), node.output(2)};
}

// In float32. It is spelled as the dynamic quantiser spells it, which becomes one integer layer.
inline Value scaled_product(Builder& build, const Quantized& a, const Quantized& b, Value bias) {
  const Value sums = build.op("MatMulInteger", {a.stored, b.stored, a.zero_point, b.zero_point});
  const Value step = build.op("Mul", {build.widen(a.scale), build.widen(b.scale)});
  const Value result = build.op("Mul", {build.cast(sums, DataType::kFloat32), step});
  return bias ? build.add(result, build.widen(bias)) : result;
}

}  // namespace mini_infer::microsoft_ops
