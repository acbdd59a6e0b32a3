#include "plugin_packs/onnx_ops/schemas/contents.h"

namespace mini_infer::onnx_ops {
namespace {

// Where an element would wrap around, the node must run instead.
bool holds(const ShapeContext& node, DataType dtype, Dim element) {
  if (dtype == DataType::kInt64 || dtype == DataType::kBool) {
    return true;
  }
  if (dtype == DataType::kInt32 && !element.number()) {
    // Some exporters keep all sizes in int32, though no product of sizes is certain to fit.
    node.require(element <= INT32_MAX, "a size does not fit in int32");
    node.require(element >= INT32_MIN, "a size does not fit in int32");
    return true;
  }

  const bool is_signed =
      dtype == DataType::kInt8 || dtype == DataType::kInt16 || dtype == DataType::kInt32;
  const int64_t limit = int64_t{1} << (8 * size_of(dtype) - (is_signed ? 1 : 0));
  return element.lowest() >= (is_signed ? -limit : 0) && element.highest() < limit;
}

}  // namespace

std::optional<Elements> list_of_dims(const ShapeContext& node, int input, const Integers& field) {
  if (!node.input(input)) {
    return Elements(field.begin(), field.end());
  }
  require_type(node, input, TypeClass::kInteger);
  require_rank(node, input, 0, 1);
  return product(node.input(input).shape()).is(0) ? Elements() : node.integer_contents(input);
}

std::optional<Integers> list_of_numbers(const ShapeContext& node, int input,
                                        const Integers& field) {
  const std::optional<Elements> dims = list_of_dims(node, input, field);
  if (!dims) {
    return std::nullopt;
  }
  if (auto known = numbers(*dims)) {
    return known;
  }
  const std::optional<Tensor> tensor = node.contents(input);
  return tensor ? std::optional(tensor->to_vector<int64_t>()) : std::nullopt;
}

int list_length(const ShapeContext& node, int input) {
  const std::optional<int64_t> length = product(node.input(input).shape()).number();
  if (!length) {
    fail(MI_NOT_IMPLEMENTED, "the output's rank depends on the length of '",
         node.input(input).name(), "', which is known only at run time");
  }
  require(*length <= MI_MAX_RANK, "'", node.input(input).name(), "' has ", *length,
          " entries, but a tensor has at most ", int{MI_MAX_RANK}, " axes");
  return static_cast<int>(*length);
}

Shape shape_from_input(ShapeContext& node, int input) {
  const int rank = list_length(node, input);
  const std::optional<Shape> shape = list_of_dims(node, input);
  if (!shape) {
    return node.late_shape(rank);
  }
  for (const Dim& dim : *shape) {
    node.require(dim >= 0, "'", node.input(input).name(), "' holds a negative size");
  }
  return *shape;
}

std::optional<Dim> known_integer(const ShapeContext& node, int input) {
  require_type(node, input, TypeClass::kIndex);
  require_scalar(node, input);
  const auto elements = node.integer_contents(input);
  return elements ? std::optional(elements->at(0)) : std::nullopt;
}

Dim size_from(ShapeContext& node, int input, int64_t smallest) {
  const std::optional<Dim> size = known_integer(node, input);
  if (!size) {
    return node.late_dim();
  }
  node.require(*size >= smallest, "'", node.input(input).name(), "' must be at least ", smallest);
  return *size;
}

std::optional<Shape> known_sizes(const ShapeContext& node, int input, Dim count) {
  require_type(node, input, TypeClass::kIndex);
  require_vector(node, input, count, "axis");
  std::optional<Shape> sizes = node.integer_contents(input);
  for (const Dim& size : sizes.value_or(Shape())) {
    node.require(size >= 0, "'", node.input(input).name(), "' holds a negative size");
  }
  return sizes;
}

int fixed_length(Node node, int input, int shortest, int longest) {
  require_rank(node, input, 1);
  const int64_t length = node.input(input).dim(0).number().value_or(-1);
  require(shortest <= length && length <= longest, "'", node.input(input).name(),
          "' must have a fixed length, from ", shortest, " to ", longest);
  return static_cast<int>(length);
}

bool can_carry(DataType dtype, const Shape& shape) {
  // A Dim cannot hold every uint64.
  if (is_float(dtype) || is_opt_in(dtype) || dtype == DataType::kUInt64 || !numbers(shape)) {
    return false;
  }
  return *product(shape).number() <= MI_MAX_KNOWN_ELEMENTS;
}

void set_carrying_output(ShapeContext& node, int index, DataType dtype, const Shape& shape,
                         const std::optional<Elements>& elements) {
  bool carries = elements && can_carry(dtype, shape);
  for (size_t i = 0; carries && i < elements->size(); ++i) {
    carries = holds(node, dtype, (*elements)[i]);
  }

  if (carries) {
    node.set_output(index, dtype, shape, *elements);
  } else {
    node.set_output(index, dtype, shape);
  }
}

Integers strides_of(const Shape& shape) {
  Integers strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis].number().value();
  }
  return strides;
}

std::optional<Elements> strided_elements(Value value, const Shape& shape, const Integers& strides,
                                         int64_t offset) {
  const std::optional<Elements> source = value.elements();
  if (!source || !can_carry(value.dtype(), shape)) {
    return std::nullopt;
  }

  const Integers dims = *numbers(shape);
  Elements result(*product(shape).number());
  for (size_t i = 0; i < result.size(); ++i) {
    auto rest = static_cast<int64_t>(i);
    int64_t position = offset;
    for (size_t axis = dims.size(); axis-- > 0;) {
      position += rest % dims[axis] * strides[axis];
      rest /= dims[axis];
    }
    result[i] = source->at(position);
  }
  return result;
}

std::optional<Elements> broadcast_elements(Value value, const Shape& shape) {
  if (!value.elements()) {
    return std::nullopt;
  }
  Shape own = value.shape();
  own.insert(own.begin(), shape.size() - own.size(), 1);

  Integers strides = strides_of(own);
  for (size_t axis = 0; axis < own.size(); ++axis) {
    strides[axis] = own[axis].is(1) ? 0 : strides[axis];
  }
  return strided_elements(value, shape, strides);
}

}  // namespace mini_infer::onnx_ops
