#include "plugin_packs/common/fusion/integer_layer.h"

#include "plugin_packs/common/fusion/linear.h"
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/common/onnx/quantization.h"

namespace mini_infer::fusion {

using namespace onnx_ops;

namespace {

void infer_integer_layer(ShapeContext& node, const LayerParam& param) {
  require(node.input(kInputScale) && node.input(kWeightScale), "both scales are required");
  infer_layer(node, param);
}

}  // namespace

std::optional<StorageParam> constant_storage(DataType dtype, Value scale, Value zero_point) {
  const auto step = scalar(scale);
  const auto zero = zero_point ? scalar(zero_point) : 0;
  if (!is_byte(dtype) || !step || !zero || scale.dtype() != DataType::kFloat32 ||
      !std::isnormal(*step)) {
    return std::nullopt;
  }
  return StorageParam{static_cast<int64_t>(dtype), *step, static_cast<int64_t>(*zero)};
}

std::optional<StorageParam> storage_of(Node conversion) {
  if (!conversion) {
    return std::nullopt;
  }
  const bool quantizes = conversion.is("QuantizeLinear");
  const Value real = quantizes ? conversion.input(0) : conversion.output();
  const Value stored = quantizes ? conversion.output() : conversion.input(0);
  if (real.dtype() != DataType::kFloat32) {
    return std::nullopt;
  }
  return constant_storage(stored.dtype(), conversion.input(QuantizeParam::kScale),
                          conversion.input(QuantizeParam::kZeroPoint));
}

void infer_layer(ShapeContext& node, const LayerParam& param) {
  const bool convolves = is_convolution(node);
  const Shape shape =
      convolves ? conv_output_shape(node, param) : linear_output_shape(node, param.transposed);
  check_epilogue(node, shape, param.activation);
  require(node.input(kWeights).is_constant(), "the weights must be a constant");

  require_scalar(node, kInputScale);
  require_scalar(node, kInputZeroPoint);
  for (const int index : {kWeightScale, kWeightZeroPoint}) {
    if (const Value value = node.input(index)) {
      const Dim count = product(value.shape());
      require(value.is_constant() && (count.is(1) || count.is(convolves ? shape[1] : shape.back())),
              "'", value.name(), "' must be a constant with one element, or one for each channel");
    }
  }
  node.set_output(0, type_from_code(param.output.dtype), shape);
}

bool register_integer_layers(const Target& target) {
  add_schema(target.domain, kQuantizedConv, infer_integer_layer).inputs(2, 8);
  add_schema(target.domain, kQuantizedLinear, infer_integer_layer).inputs(2, 8);
  register_integer_recognition(target);
  register_integer_growth(target);
  return true;
}

}  // namespace mini_infer::fusion
