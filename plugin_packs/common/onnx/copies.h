// Most operators that rearrange elements are a few strided copies. Which ones is said here, once
// for every device and for both dense layouts. All settings must be in host memory.
#pragma once

#include "plugin_packs/common/onnx/movement.h"
#include "plugin_packs/common/onnx/slice.h"

namespace mini_infer::onnx_ops {

// Strides and offsets are in elements.
struct CopyAxis {
  int64_t size;
  int64_t target_stride;
  int64_t source_stride;
};

struct Copy {
  // Sources that are no input: the output so far, and one element that fills.
  static constexpr int kOutput = -1;
  static constexpr int kFiller = -2;

  std::vector<CopyAxis> axes;  // In any order.
  int64_t source_offset = 0;
  int64_t target_offset = 0;
  int source = 0;
  int target = 0;

  int64_t size() const {
    int64_t product = 1;
    for (const CopyAxis& axis : axes) {
      product *= axis.size;
    }
    return product;
  }
};

using Copies = std::vector<Copy>;

// The axes for a copy of `dims` elements from one tensor to another.
inline std::vector<CopyAxis> copy_axes(Span<int64_t> dims, const Tensor& source,
                                       const Tensor& target) {
  std::vector<CopyAxis> axes(dims.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    axes[axis] = {dims[axis], target.strides()[axis], source.strides()[axis]};
  }
  return axes;
}

// Whether it puts a whole input's bytes, as they are, at one place in the output.
inline bool keeps_bytes(const Copy& copy, const Call& call) {
  const auto keeps_order = [](const CopyAxis& axis) {
    return axis.size == 1 || axis.target_stride == axis.source_stride;
  };
  return copy.source >= 0 && copy.size() > 0 && copy.size() == call.input(copy.source).size() &&
         std::all_of(copy.axes.begin(), copy.axes.end(), keeps_order);
}

inline Copies transpose_copies(const Call& call, const TransposeParam& param) {
  const Tensor x = call.input(0);
  const std::vector<int> permutation = param.permutation(x.rank());

  std::vector<CopyAxis> axes = copy_axes(call.output().dims(), x, call.output());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    axes[axis].source_stride = x.strides()[permutation[axis]];
  }
  return {{axes}};
}

inline Copies slice_copies(const Call& call, const SliceParam& param) {
  const std::vector<SliceAxis<int64_t>> slice = resolve_slice(param, call);

  Copy copy{copy_axes(call.output().dims(), call.input(0), call.output())};
  for (size_t axis = 0; axis < slice.size(); ++axis) {
    copy.source_offset += slice[axis].start * copy.axes[axis].source_stride;
    copy.axes[axis].source_stride *= slice[axis].step;
  }
  return {copy};
}

inline Copies concat_copies(const Call& call, const ConcatParam& param) {
  const Tensor y = call.output();
  const int axis = normalize_axis(param.axis, y.rank());

  Copies copies;
  int64_t start = 0;
  for (int index = 0; index < call.input_count(); ++index) {
    const Tensor part = call.input(index);
    copies.push_back({.axes = copy_axes(part.dims(), part, y),
                      .target_offset = start * y.strides()[axis],
                      .source = index});
    start += part.dim(axis);
  }
  return copies;
}

// An output's dims say where the next one starts, so none may be left out.
inline Copies split_copies(const Call& call, const SplitParam& param) {
  const Tensor x = call.input(0);
  const int axis = normalize_axis(param.axis, x.rank());

  Copies copies;
  int64_t start = 0;
  for (int index = 0; index < call.output_count(); ++index) {
    const Tensor part = call.output(index);
    copies.push_back({.axes = copy_axes(part.dims(), x, part),
                      .source_offset = start * x.strides()[axis],
                      .target = index});
    start += part.dim(axis);
  }
  return copies;
}

inline Copies expand_copies(const Call& call) {
  const Tensor x = call.input(0);
  const Tensor y = call.output();

  Copy copy;
  for (int axis = 0; axis < y.rank(); ++axis) {
    const int own = axis - (y.rank() - x.rank());
    const bool repeats = own < 0 || x.dim(own) == 1;
    copy.axes.push_back({y.dim(axis), y.strides()[axis], repeats ? 0 : x.strides()[own]});
  }
  return {copy};
}

inline Copies tile_copies(const Call& call) {
  const Tensor x = call.input(0);
  const Tensor y = call.output();

  std::vector<CopyAxis> axes = copy_axes(x.dims(), x, y);
  for (int axis = 0; axis < x.rank(); ++axis) {
    axes.push_back({y.dim(axis) / x.dim(axis), x.dim(axis) * y.strides()[axis], 0});
  }
  return {{axes}};
}

// DepthToSpace and SpaceToDepth.
inline Copies block_copies(const Call& call, const BlockParam& param) {
  const bool to_space = call.output().dim(1) < call.input(0).dim(1);
  const Tensor wide = to_space ? call.output() : call.input(0);
  const Tensor deep = to_space ? call.input(0) : call.output();
  const Span<int64_t> w = wide.strides();
  const Span<int64_t> d = deep.strides();

  const int64_t block = param.blocksize;
  const int64_t channel = param.channel_major() ? block * block * d[1] : d[1];
  const int64_t in_block = param.channel_major() ? d[1] : wide.dim(1) * d[1];
  std::vector<CopyAxis> axes = {{deep.dim(0), w[0], d[0]},         {wide.dim(1), w[1], channel},
                                {deep.dim(2), w[2] * block, d[2]}, {block, w[2], in_block * block},
                                {deep.dim(3), w[3] * block, d[3]}, {block, w[3], in_block}};

  if (!to_space) {
    for (CopyAxis& axis : axes) {
      std::swap(axis.target_stride, axis.source_stride);
    }
  }
  return {{axes}};
}

// What negative pads leave of the input, if anything, and where it goes. It has an axis for each of
// the input's.
inline std::optional<Copy> pad_interior(const Call& call,
                                        const std::vector<PadAxis<int64_t>>& pads) {
  const Tensor x = call.input(0);
  Copy copy{copy_axes(x.dims(), x, call.output())};

  for (int index = 0; index < x.rank(); ++index) {
    const auto [begin, end] = pads[index];
    CopyAxis& axis = copy.axes[index];
    axis.size += clamp_size<int64_t>(begin, -axis.size, 0);
    axis.size += clamp_size<int64_t>(end, -axis.size, 0);
    if (axis.size == 0) {
      return std::nullopt;
    }
    copy.source_offset += max<int64_t>(-begin, 0) * axis.source_stride;
    copy.target_offset += max<int64_t>(begin, 0) * axis.target_stride;
  }
  return copy;
}

}  // namespace mini_infer::onnx_ops
