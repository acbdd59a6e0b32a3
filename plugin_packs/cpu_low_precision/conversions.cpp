// The conversions that no layer has absorbed, where they have one scale: vectorised, in any layout.

#include "kernels/cpu/narrow/quantization.h"
#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/common/fusion/integer_layer.h"
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/common/onnx/quantization.h"

namespace mini_infer::cpu {

namespace {

using namespace fusion;
using namespace onnx_ops;

constexpr const char* kQuantize = "Quantize";
constexpr const char* kDequantize = "Dequantize";
constexpr const char* kDynamicQuantize = "DynamicQuantize";

template <class Derived, class Param>
struct Conversion : sdk::CPUPlugin<Derived, Param> {
  using Types = sdk::AnyType;

  void formats(sdk::Formats& formats) const {
    if (formats.dtype() == formats.node().input(0).dtype()) {
      formats.add();
      formats.add(kChannelsLast);
    }
  }
};

struct Quantize : Conversion<Quantize, StorageParam> {
  static void infer_output_shapes(ShapeContext& node, const StorageParam& param) {
    const DataType dtype = type_from_code(param.dtype);
    require(is_byte(dtype), "dtype must be int8 or uint8");
    node.set_output(0, dtype, node.input(0).shape());
  }

  void enqueue(const sdk::Call& call) const {
    quantize(call.input(0).data<float>(), call.output().size(), *param().as<Quantization>(),
             call.output().raw(), parallel_of(call));
  }
};

struct Dequantize : Conversion<Dequantize, StorageParam> {
  static void infer_output_shapes(ShapeContext& node, const StorageParam& param) {
    const DataType dtype = type_from_code(param.dtype);
    require(is_byte(dtype) && dtype == node.input(0).dtype(), "the input must be bytes of dtype");
    node.set_output(0, DataType::kFloat32, node.input(0).shape());
  }

  void enqueue(const sdk::Call& call) const {
    dequantize(call.input(0).raw(), call.output().size(), *param().as<Quantization>(),
               call.output().data<float>(), parallel_of(call));
  }
};

struct DynamicQuantize : Conversion<DynamicQuantize, sdk::NoParam> {
  static void infer_output_shapes(ShapeContext& node) {
    node.set_output(0, DataType::kUInt8, node.input(0).shape());
    node.set_output(1, DataType::kFloat32, {});
    node.set_output(2, DataType::kUInt8, {});
  }

  void enqueue(const sdk::Call& call) const {
    const float* values = call.input(0).data<float>();
    const int64_t count = call.input(0).size();
    const Quantization fitted = fit_quantization(values, count, parallel_of(call));
    quantize(values, count, fitted, call.output().raw(), parallel_of(call));
    *call.output(1).data<float>() = fitted.scale;
    *call.output(2).data<uint8_t>() = fitted.zero_point;
  }
};

void vectorize_conversion(Node node, Patch& patch) {
  const auto storage = storage_of(node);
  if (storage && !node.input(0).is_constant()) {
    const char* op_type = node.is("QuantizeLinear") ? kQuantize : kDequantize;
    patch.replace(node.output(),
                  patch.add_node(kCpu.op(op_type), {node.input(0)}, *storage).output());
  }
}

void vectorize_dynamic_conversion(Node node, Patch& patch) {
  const Node ours = patch.add_node(kCpu.op(kDynamicQuantize), {node.input(0)}, NoParam(), 3);
  for (int index = 0; index < node.output_count(); ++index) {
    if (node.output(index)) {
      patch.replace(node.output(index), ours.output(index));
    }
  }
}

REGISTER_PLUGIN(Quantize, kCpu.domain, kQuantize);
REGISTER_PLUGIN(Dequantize, kCpu.domain, kDequantize);
REGISTER_PLUGIN(DynamicQuantize, kCpu.domain, kDynamicQuantize).outputs(3);

REGISTER_REWRITE(vectorize_conversion, "", "QuantizeLinear").phase(kPhaseRemainder).device("cpu");
REGISTER_REWRITE(vectorize_conversion, "", "DequantizeLinear").phase(kPhaseRemainder).device("cpu");
REGISTER_REWRITE(vectorize_dynamic_conversion, "", "DynamicQuantizeLinear")
    .phase(kPhaseRemainder)
    .device("cpu");

}  // namespace
}  // namespace mini_infer::cpu
