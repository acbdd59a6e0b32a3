// The operators that rearrange elements without reading them.
#include "plugin_packs/common/cpu/copies.h"
#include "plugin_packs/common/onnx/movement_formats.h"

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

  Copies describe(const Call& call) const { return transpose_copies(call, param()); }
};

struct Slice : CopyPlugin<Slice, SliceParam> {
  Copies describe(const Call& call) const { return slice_copies(call, param()); }
};

struct Concat : CopyPlugin<Concat, ConcatParam> {
  static constexpr int kFirstSetting = kUnbounded;

  Copies describe(const Call& call) const { return concat_copies(call, param()); }
};

struct Split : CopyPlugin<Split, SplitParam> {
  Copies describe(const Call& call) const { return split_copies(call, param()); }
};

struct Expand : CopyPlugin<Expand> {
  static Copies describe(const Call& call) { return expand_copies(call); }
};

struct Tile : CopyPlugin<Tile> {
  static Copies describe(const Call& call) { return tile_copies(call); }
};

struct MoveBlocks : CopyPlugin<MoveBlocks, BlockParam> {
  Copies describe(const Call& call) const { return block_copies(call, param()); }
};

REGISTER_PLUGIN(Transpose, "", "Transpose").accepts(movable_types());
REGISTER_PLUGIN(Slice, "", "Slice").accepts(movable_types());
REGISTER_PLUGIN(Slice, "", "DynamicSlice");
REGISTER_PLUGIN(Concat, "", "Concat").accepts(movable_types());
REGISTER_PLUGIN(Split, "", "Split").accepts(movable_types());
REGISTER_PLUGIN(Expand, "", "Expand").accepts(movable_types());
REGISTER_PLUGIN(Tile, "", "Tile").accepts(movable_types());
MINI_INFER_ON_LOAD add_plugins<MoveBlocks>({"DepthToSpace", "SpaceToDepth"}, movable_types());

}  // namespace
}  // namespace mini_infer::cpu_packs
