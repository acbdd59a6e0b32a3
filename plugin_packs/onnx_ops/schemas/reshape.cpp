// The operators that read a tensor's shape, or give the same elements another.
#include "mini_infer/sdk/containers.h"
#include "plugin_packs/onnx_ops/schemas/contents.h"

namespace mini_infer::onnx_ops {
namespace {

void set_view(ShapeContext& node, const Shape& shape) {
  const Value input = node.input(0);
  set_carrying_output(node, 0, input.dtype(), shape, input.elements());
}

struct ShapeParam {
  int64_t start = 0;
  std::optional<int64_t> end;

  void fields(Fields& field) {
    field("start", start);
    field("end", end);
  }
};

void infer_shape(ShapeContext& node, const ShapeParam& param) {
  const Shape shape = node.input(0).shape();
  const auto rank = static_cast<int64_t>(shape.size());
  const auto position = [&](int64_t axis) {
    return clamp_size<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };

  const int64_t start = position(param.start);
  const int64_t end = max(start, position(param.end.value_or(rank)));
  node.set_output(0, DataType::kInt64, {end - start},
                  Elements(shape.begin() + start, shape.begin() + end));
}

void infer_size(ShapeContext& node) {
  node.set_output(0, DataType::kInt64, {}, {product(node.input(0).shape())});
}

struct ReshapeParam {
  bool allowzero = false;

  void fields(Fields& field) { field("allowzero", allowzero); }
};

// Whether an entry of the new shape is an expression that may turn out to be a special 0 or -1.
// One that is a factor of the input's size is 0 only for an empty input. It stays a plain size,
// which is what lets dynamic models fuse.
bool may_be_special(Dim entry, const Shape& input) {
  if (entry.number() || entry.lowest() > 0) {
    return false;
  }
  const auto is_broadcast_from_entry = [&](Dim size) {
    return size.lowest() == 0 && Dim::apply(MI_DIM_BROADCAST, size, entry).is(size);
  };
  const Dim total = product(input);
  return !(total / entry * entry).is(total) &&
         std::none_of(input.begin(), input.end(), is_broadcast_from_entry);
}

// A 0 copies the input's size on that axis, and a -1 takes what the other sizes leave.
void infer_reshape(ShapeContext& node, const ReshapeParam& param) {
  const Shape input = node.input(0).shape();
  const int rank = list_length(node, 1);
  std::optional<Shape> target = list_of_dims(node, 1);
  if (!target) {
    return set_view(node, node.late_shape(rank));
  }

  // The choices are written as arithmetic on 0 and 1, so that they can wait for a run.
  Shape is_inferred(rank, 0);
  Dim inferred_count = 0;
  Dim others = 1;
  for (int axis = 0; axis < rank; ++axis) {
    Dim& dim = (*target)[axis];
    const bool can_copy = axis < std::ssize(input);
    if (dim.is(-1)) {
      is_inferred[axis] = 1;
      dim = 0;
    } else if (dim.is(0) && !param.allowzero) {
      require(can_copy, "the new shape's 0 copies axis ", axis, ", which is not there");
      dim = input[axis];
    } else if (!param.allowzero && may_be_special(dim, input)) {
      node.require(dim >= -1, "the new shape has a negative size");
      is_inferred[axis] = clamp_size<Dim>(-dim, 0, 1);
      const Dim is_zero = 1 - is_inferred[axis] - clamp_size<Dim>(dim, 0, 1);
      dim = max(max(dim, 0), can_copy ? is_zero * input[axis] : 0);
    } else {
      node.require(dim >= 0, "the new shape has a negative size");
    }
    inferred_count += is_inferred[axis];
    others *= is_inferred[axis].is(0) ? dim : max(dim, is_inferred[axis]);
  }
  node.require(inferred_count <= 1, "the new shape has more than one -1");

  for (int axis = 0; axis < rank; ++axis) {
    if (is_inferred[axis].is(1)) {
      require(!others.is(0), "the new shape's -1 cannot be worked out beside a size of 0");
      (*target)[axis] = product(input) / others;
    } else if (!is_inferred[axis].is(0)) {
      (*target)[axis] = max((*target)[axis], is_inferred[axis] * (product(input) / max(others, 1)));
    }
  }
  node.require(product(*target) == product(input),
               "the new shape must have as many elements as the input");
  set_view(node, *target);
}

struct FlattenParam {
  int64_t axis = 1;

  void fields(Fields& field) { field("axis", axis); }
};

void infer_flatten(ShapeContext& node, const FlattenParam& param) {
  const Shape shape = node.input(0).shape();
  const int rank = node.input(0).rank();
  const int axis = param.axis == rank ? rank : normalize_axis(param.axis, rank);
  set_view(node, {product(shape, 0, axis), product(shape, axis, rank)});
}

struct AxesParam {
  Integers axes;  // Input 1 from version 13.

  void fields(Fields& field) { field("axes", axes); }
};

void infer_squeeze(ShapeContext& node, const AxesParam& param) {
  const Value input = node.input(0);
  const std::optional<Integers> given = list_of_numbers(node, 1, param.axes);
  if (!given) {
    const int count = list_length(node, 1);
    require(count <= input.rank(), "there are more axes than the input has");
    return set_view(node, node.late_shape(input.rank() - count));
  }

  const std::vector<int> axes = normalize_axes(*given, input.rank());
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const Dim dim = input.dim(axis);
    if (std::count(axes.begin(), axes.end(), axis) != 0) {
      node.require(dim == 1, "axis ", axis, " must have size 1 to be squeezed");
    } else if (!axes.empty()) {
      shape.push_back(dim);
    } else if (!dim.is(1)) {
      if (!dim.number() && dim.lowest() <= 1) {
        return node.set_late_rank(0, input.dtype());
      }
      shape.push_back(dim);
    }
  }
  set_view(node, shape);
}

void infer_unsqueeze(ShapeContext& node, const AxesParam& param) {
  Shape shape = node.input(0).shape();
  require(node.input(1) || !param.axes.empty(), "the axes are missing");
  const std::optional<Integers> given = list_of_numbers(node, 1, param.axes);
  if (!given) {
    return set_view(node, node.late_shape(shape.size() + list_length(node, 1)));
  }

  const auto rank = static_cast<int>(shape.size() + given->size());
  const std::vector<int> axes = normalize_axes(*given, rank);
  for (int axis = 0; axis < rank; ++axis) {
    if (std::count(axes.begin(), axes.end(), axis) != 0) {
      shape.insert(shape.begin() + axis, 1);
    }
  }
  set_view(node, shape);
}

void infer_identity(ShapeContext& node) {
  if (const Value input = node.input(0); kind_of(input) != MI_KIND_TENSOR) {
    return set_container(node, 0, kind_of(input), input.dtype(), item_rank(input));
  }
  set_view(node, node.input(0).shape());
}

struct DropoutParam {
  float ratio = 0.5F;
  std::optional<int64_t> seed;

  void fields(Fields& field) {
    field("ratio", ratio);
    field("seed", seed);
  }
};

void infer_dropout(ShapeContext& node) {
  const Value input = node.input(0);
  require_type(node, 0, TypeClass::kFloat);
  require_type(node, 2, TypeClass::kBool);
  require_scalar(node, 1);
  require_scalar(node, 2);
  node.set_output(0, input);
  node.set_output(1, node.version() >= 10 ? DataType::kBool : input.dtype(), input.shape());
}

REGISTER_SCHEMA("", "Shape", infer_shape).never_runs().accepts(opt_in_types());
REGISTER_SCHEMA("", "Size", infer_size).never_runs().accepts(opt_in_types());
REGISTER_SCHEMA("", "Reshape", infer_reshape)
    .versions(5)
    .inputs(2)
    .carries_range()
    .accepts(opt_in_types());
REGISTER_SCHEMA("", "Flatten", infer_flatten).carries_range().accepts(opt_in_types());
REGISTER_SCHEMA("", "Squeeze", infer_squeeze).inputs(1, 2).carries_range().accepts(opt_in_types());
REGISTER_SCHEMA("", "Unsqueeze", infer_unsqueeze)
    .inputs(1, 2)
    .carries_range()
    .accepts(opt_in_types());
REGISTER_SCHEMA("", "Identity", infer_identity)
    .containers()
    .carries_range()
    .accepts(opt_in_types());
REGISTER_SCHEMA("", "Dropout", infer_dropout)
    .versions(7)
    .inputs(1, 3)
    .outputs(1, 2)
    .fields<DropoutParam>()
    .carries_range();

}  // namespace
}  // namespace mini_infer::onnx_ops
