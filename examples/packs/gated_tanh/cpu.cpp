#include "gated_tanh.h"
#include "vector_math.h"

using namespace mini_infer::sdk;

MINI_INFER_PACK("1.0.0", "cpu", "");

struct GatedTanh : CPUPlugin<GatedTanh, GatedTanhParam> {
  using Types = TypeList<float, Half>;

  static void infer_output_shapes(ShapeContext& node) {
    node.require(node.input(0).dtype() == node.input(1).dtype(), "the inputs' types differ");
    node.require_same_shape(node.input(0).shape(), node.input(1).shape(), "the shapes differ");
    node.set_output(0, node.input(0));
  }

  static void formats(Formats& formats) {
    formats.add(kLinear);
    formats.add(kChannelsLast);
  }

  template <class T>
  void enqueue(const Call& call) const {
    const T* x = call.input(0).data<T>();
    const T* y = call.input(1).data<T>();
    T* z = call.output().data<T>();
    vector_for(call, call.output().size(), [=, a = param().a, b = param().b](int64_t i) {
      z[i] = vector_tanh(a * x[i]) * vector_sigmoid(b * y[i]);
    });
  }
};

REGISTER_PLUGIN(GatedTanh, "custom", "customGatedTanh").inputs(2);
