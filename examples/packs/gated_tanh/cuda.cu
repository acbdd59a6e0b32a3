#include "gated_tanh.h"
#include "mini_infer/sdk/cuda.h"

using namespace mini_infer::sdk;

// The CPU pack has the schema and the rewrite.
MINI_INFER_PACK("1.0.0", "cuda", "cuda_backend,custom_gated_tanh");

template <class T>
__global__ void gated_tanh(int64_t size, const T* x, const T* y, T* z, GatedTanhParam param) {
  if (const int64_t i = thread_index(); i < size) {
    const float gate = 1 / (1 + expf(-param.b * static_cast<float>(y[i])));
    z[i] = tanhf(param.a * static_cast<float>(x[i])) * gate;
  }
}

struct GatedTanh : CUDAPlugin<GatedTanh, GatedTanhParam> {
  using Types = TypeList<float, __half>;

  static void formats(Formats& formats) {
    formats.add(kLinear);
    formats.add(kChannelsLast);
  }

  template <class T>
  void enqueue(const Call& call) const {
    const OutputTensor z = call.output();
    launch(call, gated_tanh<T>, z.size(), call.input(0).data<T>(), call.input(1).data<T>(),
           z.data<T>(), param());
  }
};

REGISTER_PLUGIN(GatedTanh, "custom", "customGatedTanh");
