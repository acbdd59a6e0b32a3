// The operators that work along axes.
#include "plugin_packs/common/onnx/reduction.h"

#include "plugin_packs/common/onnx/indexing.h"
#include "plugin_packs/onnx_ops/schemas/contents.h"

namespace mini_infer::onnx_ops {
namespace {

Shape reduced_shape(const Shape& input, const std::vector<bool>& reduced, bool keepdims) {
  Shape shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (!reduced[axis] || keepdims) {
      shape.push_back(reduced[axis] ? Dim(1) : input[axis]);
    }
  }
  return shape;
}

// Only where all elements become one, as when a shape becomes a count.
std::optional<Elements> reduced_elements(Value input, const Shape& shape, mi_dim_op op) {
  const std::optional<Elements> elements = input.elements();
  if (!elements || elements->empty() || !product(shape).is(1)) {
    return std::nullopt;
  }
  try {
    Dim result = elements->front();
    for (size_t i = 1; i < elements->size(); ++i) {
      result = Dim::apply(op, result, (*elements)[i]);
    }
    return Elements{result};
  } catch (const Error&) {
    // Dims refuse to overflow, whereas the operator wraps around when it runs.
    return std::nullopt;
  }
}

void set_reduced_output(ShapeContext& node, const ReduceParam& param, TypeClass types,
                        std::optional<mi_dim_op> op = std::nullopt) {
  require_type(node, 0, types);
  const Value input = node.input(0);
  const std::optional<Integers> axes = list_of_numbers(node, 1, param.axes);
  if (!axes) {
    const int removed = param.keepdims ? 0 : list_length(node, 1);
    require(removed <= input.rank(), "there are more axes than the input has");
    return node.set_output(0, input.dtype(), node.late_shape(input.rank() - removed));
  }

  const Shape shape =
      reduced_shape(input.shape(), param.reduced(*axes, input.rank()), param.keepdims);
  set_carrying_output(node, 0, input.dtype(), shape,
                      op ? reduced_elements(input, shape, *op) : std::nullopt);
}

void infer_bounded(ShapeContext& node, const ReduceParam& param) {
  set_reduced_output(node, param, TypeClass::kNumber);
}

void infer_growing(ShapeContext& node, const ReduceParam& param) {
  node.keep_range();
  set_reduced_output(node, param, TypeClass::kNumber);
}

template <mi_dim_op kOp>
void infer_total(ShapeContext& node, const ReduceParam& param) {
  node.keep_range();
  set_reduced_output(node, param, TypeClass::kNumber, kOp);
}

template <mi_dim_op kOp>
void infer_extremum(ShapeContext& node, const ReduceParam& param) {
  set_reduced_output(node, param, TypeClass::kAny, kOp);
}

void infer_arg_extremum(ShapeContext& node, const ArgExtremumParam& param) {
  require_type(node, 0, TypeClass::kNumber);
  const Value input = node.input(0);
  const int axis = normalize_axis(param.axis, input.rank());
  node.require(input.dim(axis) >= 1, "an empty axis has no largest or smallest element");

  std::vector<bool> reduced(input.rank());
  reduced[axis] = true;
  node.set_output(0, DataType::kInt64, reduced_shape(input.shape(), reduced, param.keepdims));
}

void infer_cumulative(ShapeContext& node) {
  require_type(node, 0, TypeClass::kNumber);
  require_rank(node, 0, 1, kUnbounded);
  require_type(node, 1, TypeClass::kIndex);
  require_scalar(node, 1);
  node.keep_range();
  node.set_output(0, node.input(0));
}

void infer_log_cumsum_exp(ShapeContext& node, const GatherParam& param) {
  require_type(node, 0, TypeClass::kFloat);
  normalize_axis(param.axis, node.input(0).rank());
  node.set_output(0, node.input(0));
}

void infer_top_k(ShapeContext& node, const TopKParam& param) {
  require_type(node, 0, TypeClass::kNumber);
  require(node.input(1) || param.k, "k is missing");
  require_scalar(node, 1);

  Shape shape = node.input(0).shape();
  Dim& length = shape[normalize_axis(param.axis, node.input(0).rank())];
  if (const std::optional<Elements> k = list_of_dims(node, 1, {param.k.value_or(0)})) {
    node.require(k->at(0) >= 0, "k is negative");
    node.require(k->at(0) <= length, "k is larger than the axis");
    length = k->at(0);
  } else {
    length = node.late_dim();
  }
  node.set_output(0, node.input(0).dtype(), shape);
  node.set_output(1, DataType::kInt64, shape);
}

Schema& add_reduction(const char* op_type, void (*rule)(ShapeContext&, const ReduceParam&)) {
  return add_schema("", op_type, rule).inputs(1, 2).carries_range();
}

MINI_INFER_ON_LOAD add_reduction("ReduceSum", infer_total<MI_DIM_ADD>);
MINI_INFER_ON_LOAD add_reduction("ReduceProd", infer_total<MI_DIM_MULTIPLY>);
MINI_INFER_ON_LOAD add_reduction("ReduceMax", infer_extremum<MI_DIM_MAX>);
MINI_INFER_ON_LOAD add_reduction("ReduceMin", infer_extremum<MI_DIM_MIN>);
MINI_INFER_ON_LOAD add_reduction("ReduceMean", infer_bounded);
MINI_INFER_ON_LOAD add_reduction("ReduceLogSum", infer_bounded);
MINI_INFER_ON_LOAD add_reduction("ReduceLogSumExp", infer_bounded);
MINI_INFER_ON_LOAD add_reduction("ReduceL1", infer_growing);
MINI_INFER_ON_LOAD add_reduction("ReduceL2", infer_growing);
MINI_INFER_ON_LOAD add_reduction("ReduceSumSquare", infer_growing);

REGISTER_SCHEMA("", "ArgMax", infer_arg_extremum).carries_range();
REGISTER_SCHEMA("", "ArgMin", infer_arg_extremum).carries_range();
REGISTER_SCHEMA("", "CumSum", infer_cumulative).versions(11).inputs(2).fields<CumulativeParam>();
REGISTER_SCHEMA("", "CumProd", infer_cumulative).versions(26).inputs(2).fields<CumulativeParam>();
REGISTER_SCHEMA("", "LogCumSumExp", infer_log_cumsum_exp).versions(29);
REGISTER_SCHEMA("", "TopK", infer_top_k).inputs(1, 2).outputs(1, 2).carries_range();

}  // namespace
}  // namespace mini_infer::onnx_ops
