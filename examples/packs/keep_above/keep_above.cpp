// KeepAbove(x): the elements above a threshold, in their order. The data decides how many.
#include "mini_infer/sdk.h"

using namespace mini_infer::sdk;

MINI_INFER_PACK("1.0.0", "cpu", "");

struct KeepAboveParam {
  float threshold = 0;

  void fields(Fields& field) { field("threshold", threshold); }
};

struct KeepAbove : CPUPlugin<KeepAbove, KeepAboveParam> {
  // The steps that follow get their sizes from the late dim, once this one has run.
  static void infer_output_shapes(ShapeContext& node) {
    node.set_output(0, node.input(0).dtype(), {node.late_dim()});
  }

  void enqueue(const Call& call) const {
    const float* first = call.input(0).data<float>();
    const float* last = first + call.input(0).size();
    const auto is_kept = [&](float value) { return value > param().threshold; };

    const OutputTensor kept = call.allocate_output(0, {std::count_if(first, last, is_kept)});
    std::copy_if(first, last, kept.data<float>(), is_kept);
  }
};

REGISTER_PLUGIN(KeepAbove, "custom", "KeepAbove");
