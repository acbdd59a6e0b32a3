#include "kernels.triton.h"
#include "soft_clip.h"

using namespace mini_infer::sdk;

// The CPU pack has the shape rule.
MINI_INFER_PACK("0.1.0", "cuda", "cuda_backend,my_pack");

struct SoftClip : TritonPlugin<SoftClip, SoftClipParam> {
  using Types = TypeList<float, Half>;

  static auto tactics(const Call& /*call*/) { return kernels::soft_clip.tactics(); }

  template <class T>
  void enqueue(const Call& call) const {
    const OutputTensor y = call.output();
    const auto grid = [&](const TritonConfig& config) { return config.cdiv(y.size(), "BLOCK"); };
    kernels::soft_clip.launch(call, grid, call.input(0).data<T>(), y.data<T>(), y.size(),
                              param().limit);
  }
};

REGISTER_PLUGIN(SoftClip, "custom", "SoftClip");
