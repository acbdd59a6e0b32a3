// The operators that make a tensor from a description.
#include <cmath>

#include "plugin_packs/common/onnx/movement.h"
#include "plugin_packs/onnx_ops/schemas/contents.h"

namespace mini_infer::onnx_ops {
namespace {

void infer_constant_of_shape(ShapeContext& node, const ConstantOfShapeParam& param) {
  const Shape shape = shape_from_input(node, 0);
  if (!param.value) {
    return node.set_output(0, DataType::kFloat32, shape);
  }

  const Tensor value = param.value.tensor();
  require(value.size() == 1, "value must have one element, but has ", value.size());
  std::optional<Elements> elements;
  if (can_carry(value.dtype(), shape)) {
    elements = Elements(*product(shape).number(), value.scalar<int64_t>());
  }
  set_carrying_output(node, 0, value.dtype(), shape, elements);
}

void infer_integer_range(ShapeContext& node, DataType dtype) {
  const auto starts = list_of_dims(node, 0);
  const auto limits = list_of_dims(node, 1);
  const auto deltas = list_of_numbers(node, 2);
  if (!starts || !limits || !deltas) {
    return node.set_output(0, dtype, {node.late_dim()});
  }

  const Dim start = starts->at(0);
  const Dim delta = deltas->at(0);
  require(!delta.is(0), "delta is 0");
  const Shape shape = {max(-((start - limits->at(0)) / delta), 0)};

  std::optional<Elements> elements;
  if (can_carry(dtype, shape)) {
    elements.emplace();
    for (int64_t i = 0; i < *shape[0].number(); ++i) {
      elements->push_back(start + delta * i);
    }
  }
  set_carrying_output(node, 0, dtype, shape, elements);
}

void infer_float_range(ShapeContext& node, DataType dtype) {
  node.keep_range();
  const std::optional<Tensor> start = node.contents(0);
  const std::optional<Tensor> limit = node.contents(1);
  const std::optional<Tensor> delta = node.contents(2);
  if (!start || !limit || !delta) {
    return node.set_output(0, dtype, {node.late_dim()});
  }

  require(delta->scalar<double>() != 0, "delta is 0");
  const double distance = dtype == DataType::kFloat64
                              ? limit->scalar<double>() - start->scalar<double>()
                              : limit->scalar<float>() - start->scalar<float>();
  const double count = std::ceil(distance / delta->scalar<double>());
  require(count < 0x1p62, "start, limit and delta give no finite number of elements");
  node.set_output(0, dtype, {static_cast<int64_t>(max(count, 0.0))});
}

struct RangeParam {
  int64_t stash_type = 1;

  void fields(Fields& field) { field("stash_type", stash_type); }
};

void infer_range(ShapeContext& node) {
  const DataType dtype = common_type(node, TypeClass::kNumber);
  for (const int index : {0, 1, 2}) {
    require_scalar(node, index);
  }
  if (is_float(dtype)) {
    infer_float_range(node, dtype);
  } else {
    infer_integer_range(node, dtype);
  }
}

void infer_eye_like(ShapeContext& node, const EyeLikeParam& param) {
  require_rank(node, 0, 2);
  node.set_output(0, param.dtype ? type_from_code(*param.dtype) : node.input(0).dtype(),
                  node.input(0).shape());
}

REGISTER_SCHEMA("", "ConstantOfShape", infer_constant_of_shape).versions(9);
REGISTER_SCHEMA("", "Range", infer_range).versions(11).inputs(3).fields<RangeParam>();
REGISTER_SCHEMA("", "EyeLike", infer_eye_like).versions(9);

}  // namespace
}  // namespace mini_infer::onnx_ops
