#include <cmath>

#include "scaled_tanh.h"

using namespace mini_infer::sdk;

MINI_INFER_PACK("1.0.0", "cpu", "");

struct ScaledTanh : CPUPlugin<ScaledTanh, ScaledTanhParam> {
  using Types = TypeList<float, Half>;

  static void infer_output_shapes(ShapeContext& node) { node.set_output(0, node.input(0)); }

  static void formats(Formats& formats) {
    formats.add(kLinear);
    formats.add(kChannelsLast);
  }

  static void configure(const Setup& setup) { setup.offer_in_place(); }

  template <class T>
  void enqueue(const Call& call) const {
    const T* x = call.input(0).data<T>();
    T* y = call.output().data<T>();
    const int64_t size = call.output().size();
    for (int64_t i = 0; i < size; ++i) {
      y[i] = param().k * std::tanh(param().a * x[i]);
    }
  }
};

REGISTER_PLUGIN(ScaledTanh, "custom", "customScaledTanh");
