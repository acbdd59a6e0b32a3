// The operators that take indices as data, or give them.
#include "plugin_packs/common/onnx/indexing.h"

#include "plugin_packs/onnx_ops/schemas/contents.h"

namespace mini_infer::onnx_ops {
namespace {

std::optional<Elements> gathered_elements(const ShapeContext& node, const Shape& result, int axis) {
  const Value data = node.input(0);
  const std::optional<Elements> source = data.elements();
  const std::optional<Elements> given = node.input(1).elements();
  const std::optional<Integers> indices = given ? numbers(*given) : std::nullopt;
  if (!source || !indices || !can_carry(data.dtype(), result) || product(result).is(0)) {
    return std::nullopt;
  }

  const int64_t outer = *product(data.shape(), 0, axis).number();
  const int64_t length = *data.dim(axis).number();
  const int64_t inner = strides_of(data.shape())[axis];

  Elements elements;
  for (int64_t row = 0; row < outer; ++row) {
    for (const int64_t index : *indices) {
      const auto first = source->begin() + (row * length + checked_index(index, length)) * inner;
      elements.insert(elements.end(), first, first + inner);
    }
  }
  return elements;
}

void infer_gather(ShapeContext& node, const GatherParam& param) {
  require_type(node, 1, TypeClass::kIndex);
  const int axis = normalize_axis(param.axis, node.input(0).rank());
  const Shape indices = node.input(1).shape();

  Shape shape = node.input(0).shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.begin(), indices.end());
  set_carrying_output(node, 0, node.input(0).dtype(), shape, gathered_elements(node, shape, axis));
}

// For GatherElements and ScatterElements.
void check_element_indices(const ShapeContext& node, int64_t given_axis) {
  const Value data = node.input(0);
  require_type(node, 1, TypeClass::kIndex);
  require_rank(node, 1, data.rank());

  const int indexed = normalize_axis(given_axis, data.rank());
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (axis != indexed) {
      node.require(node.input(1).dim(axis) <= data.dim(axis),
                   "the indices are larger than the data on axis ", axis);
    }
  }
}

void infer_gather_elements(ShapeContext& node, const GatherParam& param) {
  check_element_indices(node, param.axis);
  node.set_output(0, node.input(0).dtype(), node.input(1).shape());
}

// The shape of what GatherND reads and ScatterND writes.
Shape addressed_shape(const ShapeContext& node, int64_t batch_dims) {
  require_type(node, 1, TypeClass::kIndex);
  const Shape data = node.input(0).shape();
  Shape shape = node.input(1).shape();
  require(0 <= batch_dims && batch_dims < static_cast<int64_t>(min(data.size(), shape.size())),
          "the data and the indices must both have more axes than batch_dims (", batch_dims, ")");
  for (int axis = 0; axis < batch_dims; ++axis) {
    node.require(data[axis] == shape[axis], "the data and the indices differ on batch axis ", axis);
  }

  const std::optional<int64_t> depth = shape.back().number();
  if (!depth) {
    fail(MI_NOT_IMPLEMENTED, "the indices' last dim decides a rank, so it cannot be dynamic");
  }
  require(*depth <= static_cast<int64_t>(data.size()) - batch_dims, "each index has ", *depth,
          " coordinates, which is more than the data has axes");
  shape.pop_back();
  shape.insert(shape.end(), data.begin() + batch_dims + *depth, data.end());
  return shape;
}

void infer_gather_nd(ShapeContext& node, const GatherNDParam& param) {
  node.set_output(0, node.input(0).dtype(), addressed_shape(node, param.batch_dims));
}

void set_scattered_output(ShapeContext& node, const ScatterParam& param, const Shape& updates) {
  const Value data = node.input(0);
  if (param.kind() == ScatterReduction::kAdd || param.kind() == ScatterReduction::kMul) {
    node.keep_range();
  }
  if (param.kind() == ScatterReduction::kMean ||
      (param.kind() != ScatterReduction::kNone && is_opt_in(data.dtype()))) {
    require_type(node, 0, TypeClass::kNumber);
  }
  require(node.input(2).dtype() == data.dtype(), "the updates are ", node.input(2).dtype(),
          ", but the data is ", data.dtype());
  node.require_same_shape(node.input(2).shape(), updates,
                          "the updates' shape does not fit the indices");
  node.set_output(0, data);
}

void infer_scatter_elements(ShapeContext& node, const ScatterParam& param) {
  check_element_indices(node, param.axis);
  set_scattered_output(node, param, node.input(1).shape());
}

void infer_scatter_nd(ShapeContext& node, const ScatterParam& param) {
  set_scattered_output(node, param, addressed_shape(node, 0));
}

void infer_tensor_scatter(ShapeContext& node, const TensorScatterParam& param) {
  common_type(node, TypeClass::kAny, 0, 2);
  require_type(node, 2, TypeClass::kIndex);
  param.is_circular();
  const Value cache = node.input(0);
  const int axis = normalize_axis(param.axis, cache.rank());
  require(axis > 0, "the axis cannot be the batch's");
  require_rank(node, 1, cache.rank());
  require_vector(node, 2, cache.dim(0), "item of the batch");

  Shape update = cache.shape();
  update[axis] = node.input(1).dim(axis);
  node.require_same_shape(node.input(1).shape(), update, "the update does not fit the cache");
  node.require(update[axis] <= cache.dim(axis), "the update is longer than the cache");
  node.set_output(0, cache);
}

void infer_reverse_sequence(ShapeContext& node, const ReverseSequenceParam& param) {
  require_rank(node, 0, 2, kUnbounded);
  require_type(node, 1, TypeClass::kIndex);
  require((param.batch_axis == 0 && param.time_axis == 1) ||
              (param.batch_axis == 1 && param.time_axis == 0),
          "of batch_axis and time_axis, one must be 0 and the other 1");
  require_vector(node, 1, node.input(0).dim(static_cast<int>(param.batch_axis)), "sequence");
  node.set_output(0, node.input(0));
}

void infer_one_hot(ShapeContext& node, const OneHotParam& param) {
  require_type(node, 0, TypeClass::kNumber);
  require_type(node, 1, TypeClass::kNumber);
  require_scalar(node, 1);
  node.require(product(node.input(2).shape()) == 2, "values must be [off_value, on_value]");

  const std::optional<Elements> given = node.integer_contents(1);
  const Dim depth = given ? given->at(0) : node.late_dim();
  if (given) {
    node.require(depth >= 0, "depth is negative");
  }

  Shape shape = node.input(0).shape();
  shape.insert(shape.begin() + normalize_axis(param.axis, node.input(0).rank() + 1), depth);
  node.keep_range();
  node.set_output(0, node.input(2).dtype(), shape);
}

void infer_non_zero(ShapeContext& node) {
  node.set_output(0, DataType::kInt64, {node.input(0).rank(), node.late_dim()});
}

// The input with one axis of a size that the data decides, or else flattened.
Shape selected_shape(Value input, std::optional<int64_t> axis, Dim count) {
  if (!axis) {
    return {count};
  }
  Shape shape = input.shape();
  shape[normalize_axis(*axis, input.rank())] = count;
  return shape;
}

void infer_compress(ShapeContext& node, const SelectionParam& param) {
  require_type(node, 1, TypeClass::kBool);
  require_rank(node, 1, 1);
  node.set_output(0, node.input(0).dtype(),
                  selected_shape(node.input(0), param.axis, node.late_dim()));
}

void infer_unique(ShapeContext& node, const SelectionParam& param) {
  const Value input = node.input(0);
  const Dim total =
      param.axis ? input.dim(normalize_axis(*param.axis, input.rank())) : product(input.shape());
  const Dim count = node.late_dim();

  // Rounding would merge values that differ.
  node.keep_range();
  node.set_output(0, input.dtype(), selected_shape(input, param.axis, count));
  node.set_output(1, DataType::kInt64, {count});
  node.set_output(2, DataType::kInt64, {total});
  node.set_output(3, DataType::kInt64, {count});
}

REGISTER_SCHEMA("", "Gather", infer_gather).inputs(2).carries_range().accepts(movable_types());
REGISTER_SCHEMA("", "GatherElements", infer_gather_elements)
    .versions(11)
    .inputs(2)
    .carries_range()
    .accepts(movable_types());
REGISTER_SCHEMA("", "GatherND", infer_gather_nd)
    .versions(11)
    .inputs(2)
    .carries_range()
    .accepts(movable_types());
REGISTER_SCHEMA("", "Scatter", infer_scatter_elements)
    .versions(9)
    .inputs(3)
    .carries_range()
    .accepts(movable_types());
REGISTER_SCHEMA("", "ScatterElements", infer_scatter_elements)
    .versions(11)
    .inputs(3)
    .carries_range()
    .accepts(movable_types());
REGISTER_SCHEMA("", "ScatterND", infer_scatter_nd)
    .versions(11)
    .inputs(3)
    .carries_range()
    .accepts(movable_types());
REGISTER_SCHEMA("", "TensorScatter", infer_tensor_scatter)
    .versions(24)
    .inputs(2, 3)
    .carries_range();
REGISTER_SCHEMA("", "ReverseSequence", infer_reverse_sequence)
    .versions(10)
    .inputs(2)
    .carries_range();
REGISTER_SCHEMA("", "OneHot", infer_one_hot).versions(9).inputs(3);
REGISTER_SCHEMA("", "NonZero", infer_non_zero).versions(9).carries_range();
REGISTER_SCHEMA("", "Compress", infer_compress)
    .versions(9)
    .inputs(2)
    .carries_range()
    .accepts(movable_types());
REGISTER_SCHEMA("", "Unique", infer_unique).versions(11).outputs(1, 4).accepts({DataType::kString});

}  // namespace
}  // namespace mini_infer::onnx_ops
