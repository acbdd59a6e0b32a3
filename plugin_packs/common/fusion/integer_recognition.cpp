// The three ways in which a model spells an integer layer.

#include "plugin_packs/common/fusion/integer_layer.h"
#include "plugin_packs/common/onnx/matmul.h"
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/common/onnx/quantization.h"

namespace mini_infer::fusion {
namespace {

using namespace onnx_ops;

struct Scaled {
  Value stored;
  Value scale;
  Value zero_point;

  // From three inputs in a row.
  static Scaled read(Node node, int first) {
    return {node.input(first), node.input(first + 1), node.input(first + 2)};
  }
};

bool is_float32(Value value) {
  return value.dtype() == DataType::kFloat32;
}

bool has_one_element(Value value) {
  return product(value.shape()).is(1);
}

// The layer's schema and its plugin refuse whatever else they cannot do.
Value add_layer(const Target& target, Patch& patch, Node product, const Scaled& input,
                const Scaled& weights, Value bias, LayerParam param = {}) {
  const bool convolves = product.op_type().find("Conv") != std::string_view::npos;
  if (convolves) {
    static_cast<ConvParam&>(param) = product.param<ConvParam>();
  }
  const Node layer = patch.add_node(target.op(convolves ? kQuantizedConv : kQuantizedLinear),
                                    {input.stored, weights.stored, bias, Value(), input.scale,
                                     input.zero_point, weights.scale, weights.zero_point},
                                    param);
  return layer.output();
}

void replace_by_layer(const Target& target, Patch& patch, Node product, const Scaled& input,
                      const Scaled& weights, Value bias, Value result, const LayerParam& param) {
  if (is_float32(input.scale) && is_float32(weights.scale)) {
    patch.replace(result, add_layer(target, patch, product, input, weights, bias, param));
  }
}

// Whole steps of a float size, as the floats that they stand for.
Value dequantized(Patch& patch, Value steps, Value step) {
  const Value floats = patch.add_node({"", "CastLike", 15}, {steps, step}).output();
  return patch.add_node({"", "Mul", 14}, {floats, step}).output();
}

// Conv, MatMul or Gemm of two dequantised tensors.
void recognise_dequantized_layer(const Target& target, Node node, Patch& patch) {
  const Node input = made_by(node.input(kInput), "DequantizeLinear");
  const Node weights = made_by(node.input(kWeights), "DequantizeLinear");
  if (!input || !weights || !is_float32(node.output()) ||
      !has_one_element(input.input(QuantizeParam::kScale))) {
    return;
  }

  LayerParam param;
  if (node.is("Gemm")) {
    const auto gemm = node.param<GemmParam>();
    if (node.input(kInput).rank() != 2 || gemm.transpose_a || gemm.alpha != 1 || gemm.beta != 1) {
      return;
    }
    param.transposed = gemm.transpose_b;
  }

  const auto conversion = weights.param<QuantizeParam>();
  const int channel_axis = node.is("Conv") || param.transposed ? 0 : 1;
  if (has_one_element(weights.input(QuantizeParam::kScale)) ||
      (conversion.block_size == 0 &&
       normalize_axis(conversion.axis, weights.output().rank()) == channel_axis)) {
    replace_by_layer(target, patch, node, Scaled::read(input, 0), Scaled::read(weights, 0),
                     node.input(kBias), node.output(), param);
  }
}

// QLinearConv or QLinearMatMul.
void recognise_qlinear_layer(const Target& target, Node node, Patch& patch) {
  const Scaled input = Scaled::read(node, QLinearProduct::kA);
  const Scaled weights = Scaled::read(node, QLinearProduct::kB);
  const auto output = constant_storage(node.output().dtype(), node.input(QLinearProduct::kScaleOfY),
                                       node.input(QLinearProduct::kZeroPointOfY));
  if (!output) {
    return;
  }

  Value bias = node.input(QLinearProduct::kBias);
  if (bias) {
    const Value step = patch.add_node({"", "Mul", 14}, {input.scale, weights.scale}).output();
    bias = dequantized(patch, bias, step);
  }
  replace_by_layer(target, patch, node, input, weights, bias, node.output(), {.output = *output});
}

// Cast(ConvInteger or MatMulInteger) * (input's scale * weights' scale), as dynamic quantisation
// writes it. Older quantisers add a bias, which they round at run time, before the Cast.
void recognise_scaled_integer_layer(const Target& target, Node node, Patch& patch) {
  const Node biasing = only_read_by(node.output(), "Add");
  const Node cast = only_read_by((biasing ? biasing : node).output(), "Cast");
  const Node scaling = cast ? only_read_by(cast.output(), "Mul") : Node();
  const Value bias = biasing ? other_operand(biasing, node.output()) : Value();
  if (!scaling || !is_float32(scaling.output()) || bias == node.output()) {
    return;
  }

  const Node scales = made_by(other_operand(scaling, cast.output()), "Mul");
  for (const auto& [of_input, of_weights] : both_orders(scales)) {
    // A vector of scales broadcasts along the last axis, which only in a matrix is the channels'.
    const bool by_column = node.is("MatMulInteger") && of_weights.rank() == 1;
    if (has_one_element(of_input) && of_weights.is_constant() &&
        (has_one_element(of_weights) || by_column)) {
      const Scaled input{node.input(IntegerProduct::kA), of_input,
                         node.input(IntegerProduct::kZeroPointOfA)};
      const Scaled weights{node.input(IntegerProduct::kB), of_weights,
                           node.input(IntegerProduct::kZeroPointOfB)};
      Value result = add_layer(target, patch, node, input, weights, Value());
      if (bias) {
        const Value addend = dequantized(patch, bias, scales.output());
        result = patch.add_node({"", "Add", 14}, {result, addend}).output();
      }
      return patch.replace(scaling.output(), result);
    }
  }
}

// A maximum is the same in bytes, so a pooling between like conversions needs neither.
void pool_bytes(const Target& /*target*/, Node pool, Patch& patch) {
  const Node before = made_by(pool.input(0), "DequantizeLinear");
  const Node after = only_read_by(pool.output(), "QuantizeLinear");
  const auto storage = storage_of(before);
  if (storage && storage->scale > 0 && storage == storage_of(after) &&
      only_first_output_is_used(pool)) {
    const Node bytes =
        patch.add_node({"", "MaxPool", 12}, {before.input(0)}, pool.param<PoolParam>());
    patch.replace(after.output(), bytes.output());
  }
}

}  // namespace

void register_integer_recognition(const Target& target) {
  for (const char* op_type : {"Conv", "MatMul", "Gemm"}) {
    add_rewrite(target, kPhaseIntegers, "recognise_dequantized_layer", "", op_type,
                recognise_dequantized_layer);
  }
  for (const char* op_type : {"QLinearConv", "QLinearMatMul"}) {
    add_rewrite(target, kPhaseIntegers, "recognise_qlinear_layer", "", op_type,
                recognise_qlinear_layer);
  }
  for (const char* op_type : {"ConvInteger", "MatMulInteger"}) {
    add_rewrite(target, kPhaseIntegers, "recognise_scaled_integer_layer", "", op_type,
                recognise_scaled_integer_layer);
  }
  add_rewrite(target, kPhaseIntegers, "pool_bytes", "", "MaxPool", pool_bytes);
}

}  // namespace mini_infer::fusion
