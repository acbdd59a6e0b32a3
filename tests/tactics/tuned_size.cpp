// An operator that shows what the host does with it. Its one tactic is named after the size at
// which it was listed, and its result holds that size and how often it has been configured.
#include "mini_infer/sdk.h"
#include "mini_infer/sdk/tactics.h"

using namespace mini_infer::sdk;

MINI_INFER_PACK("1.0.0", "cpu", "");

struct TunedSize : SimpleCPUPlugin<TunedSize> {
  static void infer_output_shapes(ShapeContext& node) { node.set_output(0, node.input(0)); }

  static std::vector<std::string> tactics(const Call& call) {
    return {std::to_string(call.output().size())};
  }

  static void initialize(const Setup& setup) { choose_tactic_for_each_shape(setup); }

  float configure(const Setup& setup) {
    ++configurations;
    return setup.tactic().empty() ? 0 : std::stof(std::string(setup.tactic()));
  }

  void enqueue(const Call& call, float tuned_size) const {
    auto* y = call.output().data<float>();
    std::fill_n(y, call.output().size(), configurations);
    y[0] = tuned_size;
  }

  float configurations = 0;
};

REGISTER_PLUGIN(TunedSize, "test", "TunedSize");
