// The operators that rearrange elements without reading them.
#include "plugin_packs/onnx_ops/movement.h"

#include "plugin_packs/cpu_common/copies.h"
#include "plugin_packs/onnx_ops/slice.h"
#include "plugin_packs/onnx_ops/transpose_formats.h"

namespace mini_infer::cpu_packs {
namespace {

struct Transpose : CopyPlugin<Transpose, TransposeParam> {
  // A change of layout costs nothing here, and may undo the transposition.
  static void formats(Formats& formats) {
    if (is_16_bit_float(formats.dtype())) {
      add_formats(formats, {.any_layout = true});
    }
    if (formats.dtype() == formats.node().input(0).dtype()) {
      add_transpose_formats(formats);
    }
  }

  Copies describe(const Call& call) const {
    const Tensor x = call.input(0);
    const std::vector<int> permutation = param().permutation(x.rank());
    std::vector<LoopAxis> axes = copy_axes(call.output().dims(), x, call.output());
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      axes[axis].strides[1] = x.strides()[permutation[axis]];
    }
    return {{StridedLoop(axes)}};
  }
};

struct Slice : CopyPlugin<Slice, SliceParam> {
  Copies describe(const Call& call) const {
    const std::vector<SliceAxis<int64_t>> slice = resolve_slice(param(), call);
    std::vector<LoopAxis> axes = copy_axes(call.output().dims(), call.input(0), call.output());

    int64_t offset = 0;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      offset += slice[axis].start * axes[axis].strides[1];
      axes[axis].strides[1] *= slice[axis].step;
    }
    return {{StridedLoop(axes), offset}};
  }
};

struct Concat : CopyPlugin<Concat, ConcatParam> {
  static constexpr int kFirstSetting = kUnbounded;

  Copies describe(const Call& call) const {
    const Tensor y = call.output();
    const int axis = normalize_axis(param().axis, y.rank());

    Copies copies;
    int64_t start = 0;
    for (int index = 0; index < call.input_count(); ++index) {
      const Tensor part = call.input(index);
      copies.push_back({.loop = StridedLoop(copy_axes(part.dims(), part, y)),
                        .target_offset = start * y.strides()[axis],
                        .source = index});
      start += part.dim(axis);
    }
    return copies;
  }
};

struct Split : CopyPlugin<Split, SplitParam> {
  Copies describe(const Call& call) const {
    const Tensor x = call.input(0);
    const int axis = normalize_axis(param().axis, x.rank());

    Copies copies;
    int64_t start = 0;
    for (int index = 0; index < call.output_count(); ++index) {
      const Tensor part = call.output(index);
      copies.push_back({.loop = StridedLoop(copy_axes(part.dims(), x, part)),
                        .source_offset = start * x.strides()[axis],
                        .target = index});
      start += part.dim(axis);
    }
    return copies;
  }
};

struct Expand : CopyPlugin<Expand> {
  static Copies describe(const Call& call) {
    return {{broadcast_loop(call.output(), {call.input(0)})}};
  }
};

struct Tile : CopyPlugin<Tile> {
  static Copies describe(const Call& call) {
    const Tensor x = call.input(0);
    const Tensor y = call.output();
    std::vector<LoopAxis> axes = copy_axes(x.dims(), x, y);
    for (int axis = 0; axis < x.rank(); ++axis) {
      axes.push_back({y.dim(axis) / x.dim(axis), {x.dim(axis) * y.strides()[axis], 0}});
    }
    return {{StridedLoop(axes)}};
  }
};

// DepthToSpace and SpaceToDepth.
struct MoveBlocks : CopyPlugin<MoveBlocks, BlockParam> {
  Copies describe(const Call& call) const {
    const bool to_space = call.output().dim(1) < call.input(0).dim(1);
    const Tensor wide = to_space ? call.output() : call.input(0);
    const Tensor deep = to_space ? call.input(0) : call.output();
    const Span<int64_t> w = wide.strides();
    const Span<int64_t> d = deep.strides();

    const int64_t block = param().blocksize;
    const int64_t channel = param().channel_major() ? block * block * d[1] : d[1];
    const int64_t in_block = param().channel_major() ? d[1] : wide.dim(1) * d[1];
    std::vector<LoopAxis> axes = {
        {deep.dim(0), {w[0], d[0]}},         {wide.dim(1), {w[1], channel}},
        {deep.dim(2), {w[2] * block, d[2]}}, {block, {w[2], in_block * block}},
        {deep.dim(3), {w[3] * block, d[3]}}, {block, {w[3], in_block}}};

    if (!to_space) {
      for (LoopAxis& axis : axes) {
        std::swap(axis.strides[0], axis.strides[1]);
      }
    }
    return {{StridedLoop(axes)}};
  }
};

REGISTER_PLUGIN(Transpose, "", "Transpose");
REGISTER_PLUGIN(Slice, "", "Slice");
REGISTER_PLUGIN(Concat, "", "Concat");
REGISTER_PLUGIN(Split, "", "Split");
REGISTER_PLUGIN(Expand, "", "Expand");
REGISTER_PLUGIN(Tile, "", "Tile");
MINI_INFER_ON_LOAD add_plugins<MoveBlocks>({"DepthToSpace", "SpaceToDepth"});

}  // namespace
}  // namespace mini_infer::cpu_packs
