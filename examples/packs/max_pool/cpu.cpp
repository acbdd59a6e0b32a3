// customMaxPool(x): the largest of each 2x2 block of an [N, C, H, W] image. An odd last row or
// column is dropped.
#include "mini_infer/sdk.h"

using namespace mini_infer::sdk;

MINI_INFER_PACK("1.0.0", "cpu", "");

struct MaxPool : SimpleCPUPlugin<MaxPool> {
  using Types = TypeList<float, Half>;

  // It runs once. Where the model leaves a size open, these divisions are kept as expressions.
  static void infer_output_shapes(ShapeContext& node) {
    const Value x = node.input(0);
    node.require(x.rank() == 4, "the input must be [N, C, H, W], but has rank ", x.rank());
    node.require(min(x.dim(2), x.dim(3)) >= 2, "the image is smaller than the window");
    node.set_output(0, x.dtype(), {x.dim(0), x.dim(1), x.dim(2) / 2, x.dim(3) / 2});
  }

  template <class T>
  void enqueue(const Call& call) const {
    const Tensor x = call.input(0);
    const OutputTensor y = call.output();
    const int64_t width = x.dim(3);
    const int64_t rows = y.dim(2);
    const int64_t columns = y.dim(3);

    call.parallel_for(y.size(0, 2), [&](int64_t plane, int /*worker*/) {
      const T* image = x.data<T>() + plane * x.size(2, 4);
      T* result = y.data<T>() + plane * rows * columns;

      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; ++column) {
          const T* block = image + 2 * (row * width + column);
          *result++ = std::max<float>({block[0], block[1], block[width], block[width + 1]});
        }
      }
    });
  }
};

REGISTER_PLUGIN(MaxPool, "custom", "customMaxPool");
