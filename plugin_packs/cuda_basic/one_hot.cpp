// OneHot is a comparison with every class, and so a formula.
#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/expression/grouping.h"
#include "plugin_packs/common/onnx/indexing.h"

namespace mini_infer::cuda_packs {
namespace {

void spell_one_hot(sdk::Node node, sdk::Patch& patch) {
  const sdk::Value y = node.output();
  if (!onnx_ops::fixed_by_shapes(node, 1)) {
    return;
  }
  const int axis = sdk::normalize_axis(node.param<onnx_ops::OneHotParam>().axis, y.rank());
  sdk::Shape column = y.shape();
  const sdk::Dim depth = std::exchange(column[axis], 1);

  sdk::Builder build(patch);
  const sdk::Value indices =
      build.reshape(build.cast(node.input(0), sdk::DataType::kInt64), column);
  const sdk::Value classes = build.range(depth, y.rank() - axis - 1);
  sdk::Value is_hot = build.op("Equal", {indices, classes});
  if (node.version() >= 11) {
    const sdk::Value from_end = build.op("Sub", {classes, build.integer(depth)});
    is_hot = build.op("Or", {is_hot, build.op("Equal", {indices, from_end})});
  }

  const auto value = [&](int64_t place) {
    return build.reshape(build.slice(build.reshape(node.input(2), {2}), 0, place, 1), {});
  };
  patch.replace(y, build.op("Where", {is_hot, value(1), value(0)}));
}

REGISTER_REWRITE(spell_one_hot, "", "OneHot")
    .phase(expression::kPhaseFormulas - 1)
    .device(fusion::kCuda.device);

}  // namespace
}  // namespace mini_infer::cuda_packs
