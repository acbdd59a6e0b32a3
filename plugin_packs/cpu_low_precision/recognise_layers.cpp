// The three ways in which a model spells an integer layer, and the float layers at precision bf16.

#include "plugin_packs/cpu_low_precision/operators.h"
#include "plugin_packs/fusion/conv.h"
#include "plugin_packs/fusion/linear.h"
#include "plugin_packs/onnx_ops/matmul.h"
#include "plugin_packs/onnx_ops/quantization.h"
#include "plugin_packs/onnx_ops/rewrites/patterns.h"

namespace mini_infer::cpu {
namespace {

using namespace onnx_ops;
using fusion::kBias;
using fusion::kInput;
using fusion::kResidual;
using fusion::kWeights;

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
void replace_by_layer(Patch& patch, Node product, const Scaled& input, const Scaled& weights,
                      Value bias, Value result, LayerParam param = {}) {
  if (!is_float32(input.scale) || !is_float32(weights.scale)) {
    return;
  }
  const bool convolves = product.op_type().find("Conv") != std::string_view::npos;
  if (convolves) {
    static_cast<ConvParam&>(param) = product.param<ConvParam>();
  }
  const Node layer = patch.add_node({kDomain, convolves ? kQuantizedConv : kQuantizedLinear, 1},
                                    {input.stored, weights.stored, bias, Value(), input.scale,
                                     input.zero_point, weights.scale, weights.zero_point},
                                    param);
  patch.replace(result, layer.output());
}

// Conv, MatMul or Gemm of two dequantised tensors.
void recognise_dequantized_layer(Node node, Patch& patch) {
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
    replace_by_layer(patch, node, Scaled::read(input, 0), Scaled::read(weights, 0),
                     node.input(kBias), node.output(), param);
  }
}

// QLinearConv or QLinearMatMul.
void recognise_qlinear_layer(Node node, Patch& patch) {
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
    bias = patch.add_node({"", "DequantizeLinear", 13}, {bias, step}, QuantizeParam{.axis = 0})
               .output();
  }
  replace_by_layer(patch, node, input, weights, bias, node.output(), {.output = *output});
}

// Cast(ConvInteger or MatMulInteger) * (input's scale * weights' scale), as dynamic quantisation
// writes it.
void recognise_scaled_integer_layer(Node node, Patch& patch) {
  const Node cast = only_read_by(node.output(), "Cast");
  const Node scaling = cast ? only_read_by(cast.output(), "Mul") : Node();
  if (!scaling) {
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
      return replace_by_layer(patch, node, input, weights, Value(), scaling.output());
    }
  }
}

// A maximum is the same in bytes, so a pooling between like conversions needs neither.
void pool_bytes(Node pool, Patch& patch) {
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

void narrow_to_bfloat16(Node node, Patch& patch) {
  if (node.precision() != Precision::kBf16) {
    return;
  }
  LayerParam param;
  if (is_convolution(node)) {
    const auto conv = node.param<fusion::FusedConvParam>();
    static_cast<ConvParam&>(param) = conv;
    param.activation = conv.activation;
  } else {
    const auto linear = node.param<fusion::FusedLinearParam>();
    param.transposed = linear.transposed;
    param.activation = linear.activation;
  }
  const Node layer = patch.add_node(
      {kDomain, is_convolution(node) ? kBFloat16Conv : kBFloat16Linear, 1},
      {node.input(kInput), node.input(kWeights), node.input(kBias), node.input(kResidual)}, param);
  patch.replace(node.output(), layer.output());
}

#define REGISTER_INTEGER_REWRITE(function, op_type) \
  REGISTER_REWRITE(function, "", op_type).phase(kPhaseIntegers).device("cpu")

REGISTER_INTEGER_REWRITE(recognise_dequantized_layer, "Conv");
REGISTER_INTEGER_REWRITE(recognise_dequantized_layer, "MatMul");
REGISTER_INTEGER_REWRITE(recognise_dequantized_layer, "Gemm");
REGISTER_INTEGER_REWRITE(recognise_qlinear_layer, "QLinearConv");
REGISTER_INTEGER_REWRITE(recognise_qlinear_layer, "QLinearMatMul");
REGISTER_INTEGER_REWRITE(recognise_scaled_integer_layer, "ConvInteger");
REGISTER_INTEGER_REWRITE(recognise_scaled_integer_layer, "MatMulInteger");
REGISTER_INTEGER_REWRITE(pool_bytes, "MaxPool");

REGISTER_REWRITE(narrow_to_bfloat16, kDomain, fusion::kFusedConv)
    .phase(kPhaseRemainder)
    .device("cpu");
REGISTER_REWRITE(narrow_to_bfloat16, kDomain, fusion::kFusedLinear)
    .phase(kPhaseRemainder)
    .device("cpu");

}  // namespace
}  // namespace mini_infer::cpu
