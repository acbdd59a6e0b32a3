#include "plugin_packs/common/fusion/element_order.h"

#include "plugin_packs/common/onnx/indexing.h"
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/common/onnx/slice.h"

namespace mini_infer::fusion {
namespace {

using namespace onnx_ops;

// A run of consecutive indices along one axis.
struct Selection {
  int axis;
  Dim start;
  Dim count;
};

std::optional<Dim> exact_quotient(Dim dividend, Dim divisor) {
  if (dividend.is(divisor)) {
    return 1;
  }
  if (dividend.is(0) || divisor.is(0)) {
    return std::nullopt;
  }
  const Dim quotient = dividend / divisor;
  return (quotient * divisor).is(dividend) ? std::optional(quotient) : std::nullopt;
}

Selection split_selection(Node split, Value part) {
  const int axis = normalize_axis(split.param<SplitParam>().axis, part.rank());
  Dim start = 0;
  for (int index = 0; split.output(index) != part; ++index) {
    start += split.output(index).dim(axis);
  }
  return {axis, start, part.dim(axis)};
}

std::optional<Selection> gather_selection(Node gather) {
  const int axis = normalize_axis(gather.param<GatherParam>().axis, gather.input(0).rank());
  const auto size = gather.input(0).dim(axis).number();
  const auto indices =
      product(gather.input(1).shape()).is(1) ? constant_list(gather, 1) : std::nullopt;
  if (!size || !indices || indices->front() < -*size || indices->front() >= *size) {
    return std::nullopt;
  }
  return Selection{axis, checked_index(indices->front(), *size), 1};
}

std::optional<Selection> slice_selection(Node slice) {
  const auto param = slice.param<SliceParam>();
  const auto starts = constant_list(slice, SliceParam::kStarts, param.starts);
  const auto axes = constant_list(slice, SliceParam::kAxes, param.axes);
  const auto steps = constant_list(slice, SliceParam::kSteps);
  if (!starts || starts->size() != 1 || !axes || !steps || (!steps->empty() && (*steps)[0] != 1)) {
    return std::nullopt;
  }
  const Value input = slice.input(0);
  const int axis = normalize_axis(axes->empty() ? 0 : axes->front(), input.rank());
  const Dim start = slice_bound(Dim(starts->front()), input.dim(axis), 0, input.dim(axis));
  return Selection{axis, start, slice.output().dim(axis)};
}

bool has_every_output(Node node) {
  for (int index = 0; index < node.output_count(); ++index) {
    if (!node.output(index)) {
      return false;
    }
  }
  return true;
}

std::optional<Selection> selection_of(Value value) {
  const Node node = value.producer();
  if (node.is("Split") && fixed_by_shapes(node, 1) && has_every_output(node)) {
    return split_selection(node, value);
  }
  if (node.is("Slice") && fixed_by_shapes(node, 1)) {
    return slice_selection(node);
  }
  return node.is("Gather") ? gather_selection(node) : std::nullopt;
}

}  // namespace

ElementOrder::ElementOrder(const Loops& loops, Dim offset) : offset_(offset) {
  for (const Loop& loop : loops) {
    if (loop.count.is(1)) {
      continue;
    }
    if (!loops_.empty() && loops_.back().stride.is(loop.count * loop.stride)) {
      loops_.back() = {loops_.back().count * loop.count, loop.stride};
    } else {
      loops_.push_back(loop);
    }
  }
}

ElementOrder ElementOrder::linear(const Shape& shape) {
  return ElementOrder({{product(shape), 1}});
}

bool ElementOrder::follows(Value value) {
  const Node node = value.producer();
  return is_reshape(node) || node.is("Transpose") || selection_of(value).has_value();
}

std::optional<ElementOrder> ElementOrder::after(Value value) const {
  const Node node = value.producer();
  if (is_reshape(node)) {
    return *this;
  }
  auto axes = follows(value) ? by_axis(node.input(0).shape()) : std::nullopt;
  if (!axes) {
    return std::nullopt;
  }

  Dim offset = offset_;
  if (const auto selection = selection_of(value)) {
    Loops& selected = (*axes)[selection->axis];
    if (selected.size() != 1) {
      return std::nullopt;
    }
    offset += selection->start * selected[0].stride;
    selected[0].count = selection->count;
  }

  const int rank = node.input(0).rank();
  const std::vector<int> order =
      node.is("Transpose") ? node.param<TransposeParam>().permutation(rank) : axes_or_all({}, rank);
  Loops loops;
  for (const int axis : order) {
    loops.insert(loops.end(), (*axes)[axis].begin(), (*axes)[axis].end());
  }
  return ElementOrder(loops, offset);
}

bool ElementOrder::has_loops_of(const ElementOrder& other) const {
  return std::equal(
      loops_.begin(), loops_.end(), other.loops_.begin(), other.loops_.end(),
      [](const Loop& a, const Loop& b) { return a.count.is(b.count) && a.stride.is(b.stride); });
}

std::optional<std::vector<ElementOrder::Loops>> ElementOrder::by_axis(const Shape& shape) const {
  Loops unassigned = loops_;
  std::vector<Loops> axes(shape.size());

  for (size_t axis = shape.size(); axis-- > 0;) {
    Loops& own = axes[axis];
    for (Dim missing = shape[axis]; !missing.is(1);) {
      if (unassigned.empty()) {
        return std::nullopt;
      }
      const Loop inner = unassigned.back();
      if (const auto rest = exact_quotient(missing, inner.count)) {
        own.insert(own.begin(), inner);
        unassigned.pop_back();
        missing = *rest;
      } else if (const auto outer_count = exact_quotient(inner.count, missing)) {
        own.insert(own.begin(), {missing, inner.stride});
        unassigned.back() = {*outer_count, inner.stride * missing};
        missing = 1;
      } else {
        return std::nullopt;
      }
    }
  }
  return unassigned.empty() ? std::optional(axes) : std::nullopt;
}

}  // namespace mini_infer::fusion
