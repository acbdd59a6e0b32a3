#include "mini_infer/sdk/cuda.h"
#include "scaled_tanh.h"

using namespace mini_infer::sdk;

// The CPU pack has the schema.
MINI_INFER_PACK("1.0.0", "cuda", "cuda_backend,custom_scaled_tanh");

template <class T>
__global__ void scaled_tanh(int64_t size, const T* x, T* y, ScaledTanhParam param) {
  if (const int64_t i = thread_index(); i < size) {
    y[i] = param.k * tanhf(param.a * static_cast<float>(x[i]));
  }
}

struct ScaledTanh : CUDAPlugin<ScaledTanh, ScaledTanhParam> {
  using Types = TypeList<float, __half>;

  static void formats(Formats& formats) {
    formats.add(kLinear);
    formats.add(kChannelsLast);
  }

  static void configure(const Setup& setup) { setup.offer_in_place(); }

  template <class T>
  void enqueue(const Call& call) const {
    const OutputTensor y = call.output();
    launch(call, scaled_tanh<T>, y.size(), call.input(0).data<T>(), y.data<T>(), param());
  }
};

REGISTER_PLUGIN(ScaledTanh, "custom", "customScaledTanh");
