// Enough operators for a small network. The planner leaves all others to the CPU.
#include <cmath>

#include "view.h"

namespace toy {
namespace {

using namespace mini_infer::sdk;

using Floats = TypeList<float, Half>;
using Views = std::vector<View>;

// Queues a kernel that sets each element of the output to formula(inputs, index).
template <class Formula>
void launch(Device::Stream& stream, const Call& call, Formula formula) {
  Views inputs;
  for (int index = 0; index < call.input_count(); ++index) {
    inputs.emplace_back(call.input(index), stream.device());
  }
  stream.launch([inputs, formula, output = View(call.output(), stream.device())] {
    output.compute([&](const Index& index) { return formula(inputs, index); });
  });
}

template <float (*kFormula)(const Views&, const Index&)>
struct Elementwise : Plugin<Elementwise<kFormula>> {
  using Types = Floats;

  static void formats(Formats& formats) {
    formats.add(kLinear);
    formats.add(kChannelsLast);
  }

  static void configure(const Setup& setup) {
    if (setup.input(0).dims() == setup.output().dims()) {
      setup.offer_in_place();
    }
  }

  template <class>
  void enqueue(const Call& call) const {
    launch(this->stream_of(call), call, kFormula);
  }
};

float add(const Views& x, const Index& at) {
  return x[0].load(at) + x[1].load(at);
}

float multiply(const Views& x, const Index& at) {
  return x[0].load(at) * x[1].load(at);
}

float relu(const Views& x, const Index& at) {
  return std::max(x[0].load(at), 0.0F);
}

REGISTER_PLUGIN(Elementwise<add>, "", "Add").versions(7);
REGISTER_PLUGIN(Elementwise<multiply>, "", "Mul").versions(7);
REGISTER_PLUGIN(Elementwise<relu>, "", "Relu");

// It declares nothing, so it takes linear float32 only, and the planner converts at its borders.
struct Tanh : Plugin<Tanh> {
  static void enqueue(const Call& call) {
    launch(stream_of(call), call,
           [](const Views& x, const Index& at) { return std::tanh(x[0].load(at)); });
  }
};

REGISTER_PLUGIN(Tanh, "", "Tanh");

struct ConvParam {
  std::string auto_pad;
  int64_t group = 1;
  Index dilations = {1, 1};
  Index strides = {1, 1};
  Index pads = {0, 0, 0, 0};

  void fields(Fields& field) {
    field("auto_pad", auto_pad);
    field("group", group);
    field("dilations", dilations);
    field("strides", strides);
    field("pads", pads);
  }

  float operator()(const Views& inputs, const Index& at) const {
    const View& image = inputs[0];
    const View& weights = inputs[1];

    float sum = inputs.size() > 2 ? inputs[2].load({at[1]}) : 0;
    for (int64_t i = 0; i < weights.dim(2); ++i) {
      for (int64_t j = 0; j < weights.dim(3); ++j) {
        const int64_t row = at[2] * strides[0] + i * dilations[0] - pads[0];
        const int64_t column = at[3] * strides[1] + j * dilations[1] - pads[1];
        const bool inside = 0 <= row && row < image.dim(2) && 0 <= column && column < image.dim(3);
        for (int64_t channel = 0; inside && channel < image.dim(1); ++channel) {
          sum += image.load({at[0], channel, row, column}) * weights.load({at[1], channel, i, j});
        }
      }
    }
    return sum;
  }
};

struct Conv : Plugin<Conv, ConvParam> {
  using Types = Floats;

  bool accept(Node node) const {
    return node.input(0).rank() == 4 && param().group == 1 && param().auto_pad == "NOTSET" &&
           param().dilations.size() == 2 && param().strides.size() == 2 && param().pads.size() == 4;
  }

  static void formats(Formats& formats) { formats.add(kChannelsLast); }

  template <class>
  void enqueue(const Call& call) const {
    launch(stream_of(call), call, param());
  }
};

REGISTER_PLUGIN(Conv, "", "Conv");

struct Reshape : Plugin<Reshape> {
  using Types = AnyType;

  static void formats(Formats& formats) { formats.add().on_host(1); }
  static void configure(const Setup& setup) { setup.offer_view(); }

  static void enqueue(const Call& call) {
    const OutputTensor y = call.output();
    stream_of(call).copy(MI_DEVICE_TO_DEVICE, y.raw(), call.input(0).raw(), y.bytes());
  }
};

REGISTER_PLUGIN(Reshape, "", "Reshape");
REGISTER_PLUGIN(Reshape, "", "Flatten");

struct Converter : Plugin<Converter> {
  using Types = Floats;

  static bool accept(Node node) { return Floats::contains(node.output().dtype()); }

  static void formats(Formats& formats) {
    if (formats.dtype() != formats.node().input(0).dtype()) {
      return;
    }
    for (const char* from : {kLinear, kChannelsLast}) {
      for (const char* to : {kLinear, kChannelsLast}) {
        formats.add().input(0, from).output(0, to);
      }
    }
  }

  template <class>
  void enqueue(const Call& call) const {
    const bool narrows = call.output().dtype() == DataType::kFloat16;
    launch(stream_of(call), call, [narrows](const Views& x, const Index& at) {
      const float value = x[0].load(at);
      return narrows && std::isfinite(value) ? std::clamp(value, -Half::kMax, Half::kMax) : value;
    });
  }
};

REGISTER_CONVERTER(Converter, "Convert");

}  // namespace
}  // namespace toy
