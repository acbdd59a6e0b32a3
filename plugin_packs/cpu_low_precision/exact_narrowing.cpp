// Language models are trained in 16 bits, and exporters then widen them. Where every number of a
// table or of a matrix's scales fits in 16 bits again, we keep it so. No result changes.
#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/onnx/indexing.h"
#include "plugin_packs/common/onnx/packed_linear.h"

namespace mini_infer::cpu {
namespace {

using namespace onnx_ops;

template <class Narrow>
Value narrowed_to(Patch& patch, const Tensor& wide) {
  const float* first = wide.data<float>();
  const float* last = first + wide.size();

  // Not every instruction set widens float16's infinity.
  const auto fits = [](float number) {
    const bool is_ordinary = std::is_same_v<Narrow, BFloat16> || std::isfinite(number);
    return is_ordinary && static_cast<float>(static_cast<Narrow>(number)) == number;
  };
  if (!std::all_of(first, last, fits)) {
    return {};
  }
  return patch.add_constant<Narrow>(wide.dims().to_vector(), [&](Narrow* narrow) {
    std::transform(first, last, narrow, [](float number) { return static_cast<Narrow>(number); });
  });
}

// Another reader would keep the wide one in memory as well.
Value narrowed(Patch& patch, Value constant) {
  if (!constant.is_constant() || constant.dtype() != DataType::kFloat32 ||
      !constant.sole_consumer()) {
    return {};
  }
  const Value result = narrowed_to<BFloat16>(patch, constant.constant());
  return result ? result : narrowed_to<Half>(patch, constant.constant());
}

// They are a fifth of what a matrix of 4 bits in blocks of 32 reads.
void narrow_scales(Node node, Patch& patch) {
  std::vector<Value> inputs(PackedLinearParam::kZeroPoints + 1);
  for (int index = 0; index < std::ssize(inputs); ++index) {
    inputs[index] = node.input(index);
  }

  Value& scales = inputs[PackedLinearParam::kScales];
  scales = narrowed(patch, scales);
  if (scales) {
    patch.replace(node.output(),
                  patch.add_node(kPackedLinear, inputs, node.param<PackedLinearParam>()).output());
  }
}

void narrow_table(Node gather, Patch& patch) {
  constexpr int64_t kLargeTable = int64_t{1} << 20;
  const Value table = gather.input(0);
  if (table.rank() != 2 || product(table.shape()).number().value_or(0) < kLargeTable) {
    return;
  }

  if (const Value narrow = narrowed(patch, table)) {
    Builder build(patch);
    build.replace(gather.output(),
                  build.op("Gather", {narrow, gather.input(1)}, gather.param<GatherParam>()));
  }
}

REGISTER_REWRITE(narrow_scales, kStockDomain, kPackedLinear.type).device("cpu");
REGISTER_REWRITE(narrow_table, "", "Gather").device("cpu");

}  // namespace
}  // namespace mini_infer::cpu
