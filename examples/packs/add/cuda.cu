#include "add.h"
#include "mini_infer/sdk/cuda.h"

using namespace mini_infer::sdk;

// The CPU pack has the schema.
MINI_INFER_PACK("1.0.0", "cuda", "cuda_backend,custom_add");

template <class T>
__global__ void add(int64_t size, const T* x, T* y, float value) {
  if (const int64_t i = thread_index(); i < size) {
    y[i] = static_cast<float>(x[i]) + value;
  }
}

struct Add : CUDAPlugin<Add, AddParam> {
  using Types = TypeList<float, __half>;

  template <class T>
  void enqueue(const Call& call) const {
    const OutputTensor y = call.output();
    launch(call, add<T>, y.size(), call.input(0).data<T>(), y.data<T>(), param().value);
  }
};

REGISTER_PLUGIN(Add, "custom", "AddPlugin");
