#include "add.h"

using namespace mini_infer::sdk;

MINI_INFER_PACK("1.0.0", "cpu", "");

struct Add : CPUPlugin<Add, AddParam> {
  using Types = TypeList<float, Half>;

  static void infer_output_shapes(ShapeContext& node) { node.set_output(0, node.input(0)); }

  template <class T>
  void enqueue(const Call& call) const {
    const T* x = call.input(0).data<T>();
    T* y = call.output().data<T>();
    const int64_t size = call.output().size();
    for (int64_t i = 0; i < size; ++i) {
      y[i] = x[i] + param().value;
    }
  }
};

REGISTER_PLUGIN(Add, "custom", "AddPlugin");
