// DequantizeLinear -> a node -> QuantizeLinear becomes that node on the integers themselves. The
// host takes the patch only where a pack runs the operator quantised.
#include <deque>

#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/common/onnx/quantization.h"

namespace mini_infer::onnx_ops {
namespace {

class Quantizations {
 public:
  // Of the integers that a QuantizeLinear gives or a DequantizeLinear takes. Null unless they have
  // constant scales, for the whole tensor or along one axis.
  const mi_quantization* read(Node border, Value integers) {
    const auto param = border.param<QuantizeParam>();
    const Value scale = border.input(QuantizeParam::kScale);
    const Value zero_point = border.input(QuantizeParam::kZeroPoint);
    if (!scale.is_constant() || scale.dtype() != DataType::kFloat32 || param.block_size != 0 ||
        (zero_point && !zero_point.is_constant())) {
      return nullptr;
    }

    auto& [view, scales, zero_points] = entries_.emplace_back();
    scales = scale.constant().to_vector<float>();
    zero_points = zero_point ? zero_point.constant().to_vector<int32_t>()
                             : std::vector<int32_t>(scales.size());
    view = {sizeof(mi_quantization),
            static_cast<mi_dtype>(integers.dtype()),
            scales.size() > 1 ? normalize_axis(param.axis, integers.rank()) : 0,
            static_cast<int64_t>(scales.size()),
            scales.data(),
            zero_points.data()};
    return scales.empty() || zero_points.size() != scales.size() ? nullptr : &view;
  }

 private:
  struct Entry {
    mi_quantization view;
    std::vector<float> scales;
    std::vector<int32_t> zero_points;
  };

  std::deque<Entry> entries_;
};

void quantize_node(Node quantize, Patch& patch) {
  const Value result = quantize.input(QuantizeParam::kData);
  const Node node = result.producer();
  if (!node || node.output_count() != 1 || !result.sole_consumer() || node.is("DequantizeLinear")) {
    return;
  }

  Quantizations store;
  std::vector<Value> inputs;
  std::vector<const mi_quantization*> quantizations;
  bool reads_integers = false;

  for (int index = 0; index < node.input_count(); ++index) {
    const Node dequantize = made_by(node.input(index), "DequantizeLinear");
    const Value integers = dequantize ? dequantize.input(QuantizeParam::kData) : Value();
    const mi_quantization* quantization = dequantize ? store.read(dequantize, integers) : nullptr;

    inputs.push_back(quantization != nullptr ? integers : node.input(index));
    quantizations.push_back(quantization);
    reads_integers = reads_integers || quantization != nullptr;
  }
  quantizations.push_back(store.read(quantize, quantize.output()));

  if (reads_integers && quantizations.back() != nullptr) {
    patch.replace(quantize.output(), patch.add_quantized(node, inputs, quantizations).output());
  }
}

REGISTER_REWRITE(quantize_node, "", "QuantizeLinear").phase(MI_PHASE_QUANTIZE);

}  // namespace
}  // namespace mini_infer::onnx_ops
