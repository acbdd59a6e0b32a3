// Pad and CenterCropPad. The input is copied first, and then the margins grow one axis at a time.
#include "plugin_packs/common/cpu/copies.h"

namespace mini_infer::cpu_packs {
namespace {

// The part of the output that is written already.
struct Box {
  std::vector<CopyAxis> axes;  // Both strides are the output's.
  int64_t offset = 0;
};

// Grows the box by `count` elements on one side of an axis, of which `kept` came from the input.
void grow(Box& box, int axis, int64_t count, int64_t direction, int64_t kept, PadMode mode,
          Copies& copies) {
  mode = mode == PadMode::kReflect && kept == 1 ? PadMode::kEdge : mode;
  const int64_t period = mode == PadMode::kReflect ? kept - 1
                         : mode == PadMode::kWrap  ? kept
                                                   : count;
  const int64_t stride = box.axes[axis].target_stride;

  for (; count > 0; count -= period) {
    const int64_t size = min(count, period);
    const int64_t length = box.axes[axis].size;
    const int64_t target = box.offset + (direction < 0 ? -size : length) * stride;
    const int64_t edge = box.offset + (direction < 0 ? 0 : length - 1) * stride;

    Copy copy{.axes = box.axes, .target_offset = target, .source = Copy::kOutput};
    copy.axes[axis].size = size;
    switch (mode) {
      case PadMode::kConstant:
        copy.source = Copy::kFiller;
        for (CopyAxis& each : copy.axes) {
          each.source_stride = 0;
        }
        break;
      case PadMode::kEdge:
        copy.source_offset = edge;
        copy.axes[axis].source_stride = 0;
        break;
      case PadMode::kReflect:
        copy.source_offset = 2 * edge - target;
        copy.axes[axis].source_stride = -stride;
        break;
      case PadMode::kWrap:
        copy.source_offset = target - direction * kept * stride;
        break;
    }
    copies.push_back(std::move(copy));

    box.offset = min(box.offset, target);
    box.axes[axis].size += size;
  }
}

Copies pad_copies(const Call& call, const std::vector<PadAxis<int64_t>>& pads, PadMode mode) {
  const std::optional<Copy> interior = pad_interior(call, pads);
  if (!interior) {
    return {{.axes = {{call.output().size(), 1, 0}}, .source = Copy::kFiller}};
  }

  Box box{interior->axes, interior->target_offset};
  for (CopyAxis& axis : box.axes) {
    axis.source_stride = axis.target_stride;
  }

  Copies copies = {*interior};
  for (int axis = call.output().rank() - 1; axis >= 0; --axis) {
    const int64_t kept = interior->axes[axis].size;
    grow(box, axis, pads[axis].begin, -1, kept, mode, copies);
    grow(box, axis, pads[axis].end, 1, kept, mode, copies);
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
