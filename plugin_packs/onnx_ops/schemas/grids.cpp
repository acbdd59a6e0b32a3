// GridSample and AffineGrid.
#include "plugin_packs/common/onnx/grids.h"
#include "plugin_packs/onnx_ops/schemas/contents.h"

namespace mini_infer::onnx_ops {
namespace {

void infer_grid_sample(ShapeContext& node) {
  const Value x = node.input(0);
  const Value grid = node.input(1);
  require_type(node, 1, TypeClass::kFloat);
  require_rank(node, 0, 3, kUnbounded);
  require_rank(node, 1, x.rank());
  node.require(grid.dim(0) == x.dim(0), "the image and the grid differ in batch size");
  node.require(grid.dim(-1) == x.rank() - 2, "a point needs a coordinate for each spatial axis");
  node.require(product(x.shape(), 2, x.rank()) >= 1, "the image is empty");

  Shape shape = grid.shape();
  shape.pop_back();
  shape.insert(shape.begin() + 1, x.dim(1));
  node.set_output(0, x.dtype(), shape);
}

void infer_affine_grid(ShapeContext& node) {
  const int axes = fixed_length(node, 1, 4, 5) - 2;
  const std::optional<Shape> image = known_sizes(node, 1, axes + 2);
  require_type(node, 0, TypeClass::kFloat);
  require_rank(node, 0, 3);
  const Dim batch = node.input(0).dim(0);
  require_shape(node, 0, {image ? image->front() : batch, axes, axes + 1});

  Shape shape = image ? Shape(image->begin() + 2, image->end()) : node.late_shape(axes);
  shape.insert(shape.begin(), batch);
  shape.emplace_back(axes);
  node.set_output(0, node.input(0).dtype(), shape);
}

REGISTER_SCHEMA("", "GridSample", infer_grid_sample)
    .versions(16)
    .inputs(2)
    .fields<GridSampleParam>();
REGISTER_SCHEMA("", "AffineGrid", infer_affine_grid)
    .versions(20)
    .inputs(2)
    .fields<AffineGridParam>();

}  // namespace
}  // namespace mini_infer::onnx_ops
