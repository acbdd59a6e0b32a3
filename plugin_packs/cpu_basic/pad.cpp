// Pad and CenterCropPad. The input is copied first, and then the margins grow one axis at a time.
#include "plugin_packs/cpu_common/copies.h"
#include "plugin_packs/onnx_ops/movement.h"

namespace mini_infer::cpu_packs {
namespace {

// The part of the output that is written already.
struct Box {
  std::vector<LoopAxis> axes;  // Both strides are the output's.
  int64_t offset = 0;
};

// Grows the box by `count` elements on one side of an axis, of which `kept` came from the input.
void grow(Box& box, int axis, int64_t count, int64_t direction, int64_t kept, PadMode mode,
          Copies& copies) {
  mode = mode == PadMode::kReflect && kept == 1 ? PadMode::kEdge : mode;
  const int64_t period = mode == PadMode::kReflect ? kept - 1
                         : mode == PadMode::kWrap  ? kept
                                                   : count;
  const int64_t stride = box.axes[axis].strides[0];

  for (; count > 0; count -= period) {
    const int64_t size = min(count, period);
    const int64_t length = box.axes[axis].size;
    const int64_t target = box.offset + (direction < 0 ? -size : length) * stride;
    const int64_t edge = box.offset + (direction < 0 ? 0 : length - 1) * stride;

    std::vector<LoopAxis> axes = box.axes;
    axes[axis].size = size;
    Copy copy{.target_offset = target, .source = Copy::kOutput};
    switch (mode) {
      case PadMode::kConstant:
        copy.source = Copy::kFiller;
        for (LoopAxis& each : axes) {
          each.strides[1] = 0;
        }
        break;
      case PadMode::kEdge:
        copy.source_offset = edge;
        axes[axis].strides[1] = 0;
        break;
      case PadMode::kReflect:
        copy.source_offset = 2 * edge - target;
        axes[axis].strides[1] = -stride;
        break;
      case PadMode::kWrap:
        copy.source_offset = target - direction * kept * stride;
        break;
    }
    copy.loop = StridedLoop(axes);
    copies.push_back(std::move(copy));

    box.offset = min(box.offset, target);
    box.axes[axis].size += size;
  }
}

Copies pad_copies(const Call& call, const std::vector<PadAxis<int64_t>>& pads, PadMode mode) {
  const Tensor x = call.input(0);
  const Tensor y = call.output();

  Integers kept(x.rank());
  Copy interior;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto [begin, end] = pads[axis];
    kept[axis] = x.dim(axis) + min<int64_t>(begin, 0) + min<int64_t>(end, 0);
    if (kept[axis] <= 0) {
      return {{.loop = broadcast_loop(y, {}), .source = Copy::kFiller}};
    }
    interior.source_offset += max<int64_t>(-begin, 0) * x.strides()[axis];
    interior.target_offset += max<int64_t>(begin, 0) * y.strides()[axis];
  }
  interior.loop = StridedLoop(copy_axes(kept, x, y));

  Copies copies = {interior};
  Box box{copy_axes(kept, y, y), interior.target_offset};
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    grow(box, axis, pads[axis].begin, -1, kept[axis], mode, copies);
    grow(box, axis, pads[axis].end, 1, kept[axis], mode, copies);
  }
  return copies;
}

struct Pad : CopyPlugin<Pad, PadParam> {
  Copies describe(const Call& call) const {
    return pad_copies(call, resolve_pads(param(), call), param().pad_mode());
  }

  Element filler(const Call& call) const {
    const ScalarType type = scalar_type(call.output());
    const bool is_given =
        call.has_input(PadParam::kValue) && call.input(PadParam::kValue).size() > 0;
    return is_given ? Element::of(call.input(PadParam::kValue), type)
                    : Element::of(param().value, type);
  }
};

struct CenterCropPad : CopyPlugin<CenterCropPad> {
  // The odd element is cropped from the end, or added there.
  static Copies describe(const Call& call) {
    std::vector<PadAxis<int64_t>> pads(call.output().rank());
    for (int axis = 0; axis < call.output().rank(); ++axis) {
      const int64_t growth = call.output().dim(axis) - call.input(0).dim(axis);
      pads[axis] = {growth / 2, growth - growth / 2};
    }
    return pad_copies(call, pads, PadMode::kConstant);
  }
};

REGISTER_PLUGIN(Pad, "", "Pad");
REGISTER_PLUGIN(CenterCropPad, "", "CenterCropPad");

}  // namespace
}  // namespace mini_infer::cpu_packs
