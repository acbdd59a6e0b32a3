// After a ReLU, signed bytes have a zero point of -128. The fastest kernels can pad only with zero
// bytes, so such tensors are stored unsigned.
#include "plugin_packs/common/fusion/integer_layer.h"
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/common/onnx/quantization.h"

namespace mini_infer::cuda_packs {
namespace {

using namespace onnx_ops;

void store_unsigned(Node quantize, Patch& patch) {
  const auto storage = fusion::storage_of(quantize);
  const Value stored = quantize.output();
  const std::vector<Node> readers = stored.consumers();
  const auto restores = [&](Node reader) {
    return reader.is("DequantizeLinear") && fusion::storage_of(reader) == storage;
  };
  if (!storage || storage->zero_point != INT8_MIN || stored.is_graph_output() ||
      !std::ranges::all_of(readers, restores)) {
    return;
  }

  const Value scale = quantize.input(QuantizeParam::kScale);
  const Value bytes =
      patch.add_node({"", "QuantizeLinear", 13}, {quantize.input(0), scale}).output();
  for (const Node reader : readers) {
    patch.replace(reader.output(),
                  patch.add_node({"", "DequantizeLinear", 13}, {bytes, scale}).output());
  }
}

REGISTER_REWRITE(store_unsigned, "", "QuantizeLinear").phase(MI_PHASE_RECOGNISE).device("cuda");

}  // namespace
}  // namespace mini_infer::cuda_packs
