#include <cmath>

#include "soft_clip.h"

using namespace mini_infer::sdk;

// The pack's version, its device, and the packs that it needs.
MINI_INFER_PACK("0.1.0", "cpu", "");

struct SoftClip : CPUPlugin<SoftClip, SoftClipParam> {
  using Types = TypeList<float, Half>;

  static void infer_output_shapes(ShapeContext& node, const Param& param) {
    node.require(param.limit > 0, "limit must be positive");
    node.set_output(0, node.input(0));
  }

  template <class T>
  void enqueue(const Call& call) const {
    const T* x = call.input(0).data<T>();
    T* y = call.output().data<T>();
    const int64_t size = call.output().size();
    const float limit = param().limit;

    for (int64_t i = 0; i < size; ++i) {
      y[i] = limit * std::tanh(x[i] / limit);
    }
  }
};

REGISTER_PLUGIN(SoftClip, "custom", "SoftClip");
