// GridSample whose grid has another type than its image.
#include "plugin_packs/common/onnx/grids.h"

#include "mini_infer/sdk/builder.h"

namespace mini_infer::onnx_ops {
namespace {

// A 16-bit grid could be off by pixels, so such an image is widened instead.
void unify_grid_type(Node node, Builder& build) {
  if (is_float(node.input(0).dtype()) && node.input(0).dtype() != node.input(1).dtype()) {
    const Value x = build.widen(node.input(0));
    build.replace(node.output(), build.op("GridSample", {x, build.cast(node.input(1), x.dtype())},
                                          node.param<GridSampleParam>()));
  }
}

REGISTER_DECOMPOSITION(unify_grid_type, "", "GridSample");

}  // namespace
}  // namespace mini_infer::onnx_ops
