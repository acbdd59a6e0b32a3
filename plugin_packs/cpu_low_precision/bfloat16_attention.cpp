#include "kernels/cpu/narrow/matrix_unit.h"
#include "kernels/cpu/narrow/tiled_attention.h"
#include "plugin_packs/common/cpu/attention.h"
#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/common/onnx/checks.h"
#include "plugin_packs/cpu_low_precision/bfloat16.h"

namespace mini_infer::cpu {
namespace {

using namespace onnx_ops;
using enum fusion::AttentionInput;

struct BFloat16Attention : CPUPlugin<BFloat16Attention, BFloat16AttentionParam> {
  using Types = AnyType;

  static void infer_output_shapes(ShapeContext& node, const BFloat16AttentionParam& param) {
    node.set_output(0, type_from_code(param.output.dtype), attention_output_shape(node, param));
  }

  static bool accept(Node node) {
    const auto tensors = {node.input(kQuery), node.input(kKey), node.input(kValue), node.output()};
    return std::ranges::all_of(tensors, is_float_of_either_size) &&
           (!node.input(kMask) || node.input(kMask).dtype() == DataType::kFloat32) &&
           has_matrix_unit();
  }

  static void formats(Formats& formats) {
    if (formats.dtype() == formats.node().input(kQuery).dtype()) {
      formats.add();
    }
  }

  AttentionShape configure(const Setup& setup) const {
    const AttentionShape shape = attention_shape(setup, param());
    setup.reserve_workspace(tiled_attention_workspace_bytes(shape, setup.thread_count()));
    return shape;
  }

  void enqueue(const Call& call, const AttentionShape& shape) const {
    const auto operand = [&](int index) {
      return floats_of(call.input(index), param().offsets[index]);
    };
    tiled_attention(shape,
                    {.query = operand(kQuery),
                     .key = operand(kKey),
                     .value = operand(kValue),
                     .mask = optional_floats(call, kMask),
                     .output = floats_of(call.output()),
                     .workspace = call.workspace<std::byte>()},
                    parallel_of(call));
  }
};

REGISTER_PLUGIN(BFloat16Attention, fusion::kCpu.domain, kBFloat16Attention).inputs(3, 4);

}  // namespace
}  // namespace mini_infer::cpu
