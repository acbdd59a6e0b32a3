// The operators that rearrange elements, whatever their type.
#include "plugin_packs/common/onnx/movement_formats.h"
#include "plugin_packs/common/stock_pack.h"
#include "plugin_packs/cuda_basic/moving.h"

STOCK_PACK("cuda", "onnx_ops,cuda_backend");

namespace mini_infer::cuda_packs {
namespace {

struct View : MovingPlugin<View> {
  static void formats(Formats& formats) {
    MovingPlugin::formats(formats);
    onnx_ops::add_pixel_view_format(formats);
  }

  static void configure(const Setup& setup) { setup.offer_view(); }

  static void enqueue(const Call& call) {
    const onnx_ops::Copy whole{.axes = {{call.output().size(), 1, 1}}};
    run_copies(call, {whole}, get_cuda_stream(call));
  }
};

struct Transpose : MovingPlugin<Transpose, onnx_ops::TransposeParam> {
  static void formats(Formats& formats) { onnx_ops::add_transpose_formats(formats); }

  // Moving the channels of a channels-last tensor to the end, for one, moves no byte.
  void configure(const Setup& setup) const {
    if (keeps_bytes(transpose_copies(setup, param()).front(), setup)) {
      setup.offer_view();
    }
  }

  void enqueue(const Call& call) const {
    run_copies(call, transpose_copies(call, param()), get_cuda_stream(call));
  }
};

struct Slice : MovingPlugin<Slice, onnx_ops::SliceParam> {
  static constexpr bool kAnyLayout = true;

  void enqueue(const Call& call) const {
    run_copies(call, slice_copies(call, param()), get_cuda_stream(call));
  }
};

struct Concat : MovingPlugin<Concat, onnx_ops::ConcatParam> {
  static void formats(Formats& formats) { add_both_layouts(formats); }

  void enqueue(const Call& call) const {
    run_copies(call, concat_copies(call, param()), get_cuda_stream(call));
  }
};

struct Split : MovingPlugin<Split, onnx_ops::SplitParam> {
  static constexpr bool kAnyLayout = true;

  void enqueue(const Call& call) const {
    run_copies(call, split_copies(call, param()), get_cuda_stream(call));
  }
};

struct Expand : MovingPlugin<Expand> {
  static void configure(const Setup& setup) {
    if (setup.input(0).size() == setup.output().size()) {
      setup.offer_view();
    }
  }

  static void enqueue(const Call& call) {
    run_copies(call, onnx_ops::expand_copies(call), get_cuda_stream(call));
  }
};

struct Tile : MovingPlugin<Tile> {
  static void enqueue(const Call& call) {
    run_copies(call, onnx_ops::tile_copies(call), get_cuda_stream(call));
  }
};

struct MoveBlocks : MovingPlugin<MoveBlocks, onnx_ops::BlockParam> {
  static constexpr bool kAnyLayout = true;

  void enqueue(const Call& call) const {
    run_copies(call, block_copies(call, param()), get_cuda_stream(call));
  }
};

// resample.cpp has the other modes.
struct Pad : MovingPlugin<Pad, onnx_ops::PadParam> {
  static constexpr bool kAnyLayout = true;

  bool accept(Node /*node*/) const { return param().pad_mode() == onnx_ops::PadMode::kConstant; }

  void enqueue(const Call& call) const {
    const bool has_value = call.has_input(Param::kValue) && call.input(Param::kValue).size() != 0;
    fill(call.output(), has_value ? std::optional(call.input(Param::kValue)) : std::nullopt,
         param().value, get_cuda_stream(call));

    if (const auto interior = pad_interior(call, resolve_pads(param(), call))) {
      run_copies(call, {*interior}, get_cuda_stream(call));
    }
  }
};

MINI_INFER_ON_LOAD add_plugins<View>({"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"});
REGISTER_PLUGIN(Transpose, "", "Transpose");
REGISTER_PLUGIN(Slice, "", "Slice");
REGISTER_PLUGIN(Slice, "", "DynamicSlice");
REGISTER_PLUGIN(Concat, "", "Concat");
REGISTER_PLUGIN(Split, "", "Split");
REGISTER_PLUGIN(Expand, "", "Expand");
REGISTER_PLUGIN(Tile, "", "Tile");
MINI_INFER_ON_LOAD add_plugins<MoveBlocks>({"DepthToSpace", "SpaceToDepth"});
REGISTER_PLUGIN(Pad, "", "Pad");

}  // namespace
}  // namespace mini_infer::cuda_packs
