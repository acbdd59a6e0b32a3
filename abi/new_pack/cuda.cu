#include "mini_infer/sdk/cuda.h"
#include "soft_clip.h"

using namespace mini_infer::sdk;

// The CPU pack has the shape rule.
MINI_INFER_PACK("0.1.0", "cuda", "cuda_backend,my_pack");

template <class T>
__global__ void soft_clip(int64_t size, const T* x, T* y, float limit) {
  if (const int64_t i = thread_index(); i < size) {
    y[i] = limit * tanhf(static_cast<float>(x[i]) / limit);
  }
}

struct SoftClip : CUDAPlugin<SoftClip, SoftClipParam> {
  using Types = TypeList<float, __half>;

  template <class T>
  void enqueue(const Call& call) const {
    const OutputTensor y = call.output();
    launch(call, soft_clip<T>, y.size(), call.input(0).data<T>(), y.data<T>(), param().limit);
  }
};

REGISTER_PLUGIN(SoftClip, "custom", "SoftClip");
