// The operators that rearrange elements without reading them.
#include "plugin_packs/common/onnx/movement.h"

#include "plugin_packs/common/onnx/slice.h"
#include "plugin_packs/onnx_ops/schemas/contents.h"

namespace mini_infer::onnx_ops {
namespace {

void infer_transpose(ShapeContext& node, const TransposeParam& param) {
  const Value input = node.input(0);
  const Integers own = input.elements() ? strides_of(input.shape()) : Integers(input.rank());

  Shape shape;
  Integers strides;
  for (const int axis : param.permutation(input.rank())) {
    shape.push_back(input.dim(axis));
    strides.push_back(own[axis]);
  }
  set_carrying_output(node, 0, input.dtype(), shape, strided_elements(input, shape, strides));
}

std::optional<Elements> sliced_elements(Value input, const Shape& shape,
                                        const std::vector<SliceAxis<Dim>>& axes) {
  if (!input.elements()) {
    return std::nullopt;
  }
  Integers strides = strides_of(input.shape());
  int64_t offset = 0;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (!axes[axis].start.number()) {
      return std::nullopt;
    }
    offset += *axes[axis].start.number() * strides[axis];
    strides[axis] *= axes[axis].count.highest() > 1 ? axes[axis].step : 0;
  }
  return strided_elements(input, shape, strides, offset);
}

void set_sliced_output(ShapeContext& node, int index, const std::vector<SliceAxis<Dim>>& axes) {
  Shape shape;
  for (const SliceAxis<Dim>& axis : axes) {
    shape.push_back(axis.count);
  }
  const Value input = node.input(0);
  set_carrying_output(node, index, input.dtype(), shape, sliced_elements(input, shape, axes));
}

// The input's shape, but with late dims on these axes, or on all where they are unknown.
void set_late_output(ShapeContext& node, const std::optional<Integers>& axes) {
  const Value input = node.input(0);
  Shape shape = input.shape();
  for (const int axis : axes_or_all(axes.value_or(Integers()), input.rank())) {
    shape[axis] = node.late_dim();
  }
  node.set_output(0, input.dtype(), shape);
}

void infer_slice(ShapeContext& node, const SliceParam& param) {
  require(node.version() < 10 || (node.input(SliceParam::kStarts) && node.input(SliceParam::kEnds)),
          "the inputs starts and ends are missing");
  const auto starts = list_of_dims(node, SliceParam::kStarts, param.starts);
  const auto ends = list_of_dims(node, SliceParam::kEnds, param.ends);
  const auto axes = list_of_numbers(node, SliceParam::kAxes, param.axes);
  const auto steps = list_of_numbers(node, SliceParam::kSteps);
  if (!starts || !ends || !axes || !steps) {
    return set_late_output(node, axes);
  }
  set_sliced_output(node, 0, resolve_slice(node.input(0).shape(), *starts, *ends, *axes, *steps));
}

std::optional<Elements> concatenated_elements(const ShapeContext& node, const Shape& shape,
                                              int axis) {
  if (!can_carry(node.input(0).dtype(), shape)) {
    return std::nullopt;
  }
  const int64_t outer = product(shape).is(0) ? 0 : *product(shape, 0, axis).number();

  Elements result;
  for (int64_t row = 0; row < outer; ++row) {
    for (int index = 0; index < node.input_count(); ++index) {
      const std::optional<Elements> part = node.input(index).elements();
      if (!part) {
        return std::nullopt;
      }
      const int64_t width = static_cast<int64_t>(part->size()) / outer;
      result.insert(result.end(), part->begin() + row * width, part->begin() + (row + 1) * width);
    }
  }
  return result;
}

void infer_concat(ShapeContext& node, const ConcatParam& param) {
  const DataType dtype = common_type(node, TypeClass::kAny);
  const int rank = node.input(0).rank();
  const int joined = normalize_axis(param.axis, rank);

  Shape shape = node.input(0).shape();
  for (int index = 1; index < node.input_count(); ++index) {
    require_rank(node, index, rank);
    const Shape part = node.input(index).shape();
    for (int axis = 0; axis < rank; ++axis) {
      if (axis == joined) {
        shape[axis] += part[axis];
        continue;
      }
      node.require(part[axis] == shape[axis], "input ", index,
                   " differs from those before on axis ", axis);
      shape[axis] = part[axis].number() ? part[axis] : shape[axis];
    }
  }
  set_carrying_output(node, 0, dtype, shape, concatenated_elements(node, shape, joined));
}

// From version 18 the last part may be smaller.
Shape equal_parts(const ShapeContext& node, Dim size) {
  const int64_t count = node.output_count();
  if (node.version() < 18) {
    node.require(size % count == 0, "the axis does not split into ", count, " equal parts");
  }
  const Dim part = node.version() < 18 ? size / count : ceil_divide(size, count);
  Shape parts(count, part);
  parts.back() = size - part * (count - 1);
  return parts;
}

void infer_split(ShapeContext& node, const SplitParam& param) {
  const Value input = node.input(0);
  const int axis = normalize_axis(param.axis, input.rank());
  const int count = node.output_count();
  require(param.num_outputs.value_or(count) == count, "num_outputs is ",
          param.num_outputs.value_or(0), ", but the node has ", count, " outputs");

  Shape shape = input.shape();
  std::optional<Shape> parts = list_of_dims(node, 1, param.split);
  if (!parts) {
    for (int index = 0; index < count; ++index) {
      shape[axis] = node.late_dim();
      node.set_output(index, input.dtype(), shape);
    }
    return;
  }
  if (parts->empty()) {
    parts = equal_parts(node, shape[axis]);
  }
  require(static_cast<int>(parts->size()) == count, "split has ", parts->size(),
          " entries, but the node has ", count, " outputs");

  Dim total = 0;
  for (const Dim& part : *parts) {
    node.require(part >= 0, "a part has a negative size");
    total += part;
  }
  node.require(total == shape[axis], "the parts must add up to the axis's size");

  std::vector<SliceAxis<Dim>> slice = resolve_slice<Dim>(shape, {}, {}, {}, {});
  for (int index = 0; index < count; ++index) {
    slice[axis].count = (*parts)[index];
    set_sliced_output(node, index, slice);
    slice[axis].start += (*parts)[index];
  }
}

void infer_expand(ShapeContext& node) {
  const Value input = node.input(0);
  const int rank = max(list_length(node, 1), input.rank());
  if (!list_of_dims(node, 1)) {
    return node.set_output(0, input.dtype(), node.late_shape(rank));
  }
  const Shape shape = node.broadcast(input.shape(), shape_from_input(node, 1));
  set_carrying_output(node, 0, input.dtype(), shape, broadcast_elements(input, shape));
}

void infer_tile(ShapeContext& node) {
  Shape shape = node.input(0).shape();
  const std::optional<Elements> repeats = list_of_dims(node, 1);
  if (!repeats) {
    return set_late_output(node, std::nullopt);
  }
  require(repeats->size() == shape.size(), "repeats has ", repeats->size(),
          " entries, but the input has rank ", shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    node.require((*repeats)[axis] >= 0, "a count of repeats is negative");
    shape[axis] *= (*repeats)[axis];
  }
  node.set_output(0, node.input(0).dtype(), shape);
}

void infer_pad(ShapeContext& node, const PadParam& param) {
  const Value input = node.input(0);
  const PadMode mode = param.pad_mode();
  require(node.version() < 11 || node.input(PadParam::kPads), "the input pads is missing");
  if (const Value value = node.input(PadParam::kValue)) {
    require(value.dtype() == input.dtype(), "constant_value is ", value.dtype(),
            ", but the input is ", input.dtype());
    node.require(product(value.shape()) <= 1, "constant_value must be a scalar");
  }

  const auto pads = list_of_dims(node, PadParam::kPads, param.pads);
  const auto axes = list_of_numbers(node, PadParam::kAxes);
  if (!pads || !axes) {
    return set_late_output(node, axes);
  }

  Shape shape = input.shape();
  const std::vector<PadAxis<Dim>> padding = resolve_pads(*pads, *axes, input.rank());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto [begin, end] = padding[axis];
    const Dim kept = shape[axis] + min(begin, 0) + min(end, 0);
    shape[axis] += begin + end;
    node.require(shape[axis] >= 0, "the pads remove more than axis ", axis, " has");
    if (mode != PadMode::kConstant) {
      node.require(min(shape[axis], 1) <= kept, "axis ", axis, " has no element to pad with");
    }
  }
  node.set_output(0, input.dtype(), shape);
}

struct CenterCropPadParam {
  Integers axes;

  void fields(Fields& field) { field("axes", axes); }
};

void infer_center_crop_pad(ShapeContext& node, const CenterCropPadParam& param) {
  Shape shape = node.input(0).shape();
  const std::vector<int> axes = axes_or_all(param.axes, node.input(0).rank());
  const Shape sizes = shape_from_input(node, 1);
  require(sizes.size() == axes.size(), "shape has ", sizes.size(), " entries, but needs ",
          axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    shape[axes[i]] = sizes[i];
  }
  node.set_output(0, node.input(0).dtype(), shape);
}

Shape block_input(const ShapeContext& node, const BlockParam& param) {
  require_rank(node, 0, 4);
  require(param.blocksize > 0, "blocksize is ", param.blocksize, ", but must be positive");
  param.channel_major();
  return node.input(0).shape();
}

void infer_depth_to_space(ShapeContext& node, const BlockParam& param) {
  const Shape x = block_input(node, param);
  const Dim block = param.blocksize;
  node.require(x[1] % (block * block) == 0, "the channels must be a multiple of blocksize squared");
  node.set_output(0, node.input(0).dtype(),
                  {x[0], x[1] / (block * block), x[2] * block, x[3] * block});
}

void infer_space_to_depth(ShapeContext& node, const BlockParam& param) {
  const Shape x = block_input(node, param);
  const Dim block = param.blocksize;
  node.require(x[2] % block == 0, "the height must be a multiple of blocksize");
  node.require(x[3] % block == 0, "the width must be a multiple of blocksize");
  node.set_output(0, node.input(0).dtype(),
                  {x[0], x[1] * block * block, x[2] / block, x[3] / block});
}

void infer_trilu(ShapeContext& node) {
  require_rank(node, 0, 2, kUnbounded);
  require_type(node, 1, TypeClass::kIndex);
  require_scalar(node, 1);
  node.set_output(0, node.input(0));
}

REGISTER_SCHEMA("", "Transpose", infer_transpose).carries_range().accepts(opt_in_types());
REGISTER_SCHEMA("", "Slice", infer_slice).inputs(1, 5).carries_range().accepts(movable_types());
REGISTER_SCHEMA("", "DynamicSlice", infer_slice).inputs(3, 4).carries_range();  // Withdrawn.
REGISTER_SCHEMA("", "Concat", infer_concat)
    .versions(4)
    .inputs(1, kUnbounded)
    .carries_range()
    .accepts(movable_types());
REGISTER_SCHEMA("", "Split", infer_split)
    .versions(2)
    .inputs(1, 2)
    .outputs(1, kUnbounded)
    .carries_range()
    .accepts(movable_types());
REGISTER_SCHEMA("", "Expand", infer_expand)
    .versions(8)
    .inputs(2)
    .carries_range()
    .accepts(movable_types());
REGISTER_SCHEMA("", "Tile", infer_tile)
    .versions(6)
    .inputs(2)
    .carries_range()
    .accepts(movable_types());
REGISTER_SCHEMA("", "Pad", infer_pad).versions(2).inputs(1, 4).carries_range();
REGISTER_SCHEMA("", "CenterCropPad", infer_center_crop_pad).versions(18).inputs(2).carries_range();
REGISTER_SCHEMA("", "DepthToSpace", infer_depth_to_space).carries_range().accepts(movable_types());
REGISTER_SCHEMA("", "SpaceToDepth", infer_space_to_depth).carries_range().accepts(movable_types());
REGISTER_SCHEMA("", "Trilu", infer_trilu)
    .versions(14)
    .inputs(1, 2)
    .fields<TriluParam>()
    .carries_range();

}  // namespace
}  // namespace mini_infer::onnx_ops
