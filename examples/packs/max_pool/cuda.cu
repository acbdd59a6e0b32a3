#include "mini_infer/sdk/cuda.h"

using namespace mini_infer::sdk;

// The CPU pack has the schema.
MINI_INFER_PACK("1.0.0", "cuda", "cuda_backend,custom_max_pool");

template <class T>
__global__ void max_pool(int64_t size, const T* x, T* y, int64_t height, int64_t width) {
  if (const int64_t i = thread_index(); i < size) {
    const int64_t column = i % (width / 2);
    const int64_t row = i / (width / 2) % (height / 2);
    const int64_t plane = i / (width / 2) / (height / 2);

    const T* block = x + (plane * height + 2 * row) * width + 2 * column;
    y[i] = fmaxf(fmaxf(block[0], block[1]), fmaxf(block[width], block[width + 1]));
  }
}

struct MaxPool : SimpleCUDAPlugin<MaxPool> {
  using Types = TypeList<float, __half>;

  template <class T>
  void enqueue(const Call& call) const {
    const Tensor x = call.input(0);
    const OutputTensor y = call.output();
    launch(call, max_pool<T>, y.size(), x.data<T>(), y.data<T>(), x.dim(2), x.dim(3));
  }
};

REGISTER_PLUGIN(MaxPool, "custom", "customMaxPool");
