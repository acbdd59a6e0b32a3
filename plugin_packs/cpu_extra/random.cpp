// The random operators.
#include <bit>

#include "kernels/cpu/extra/random.h"
#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/common/onnx/random.h"

namespace mini_infer::cpu_packs {
namespace {

// A node's own seed gives every context the same series of runs. Otherwise the host decides.
class DrawSeries {
 public:
  cpu::Draws next(const Call& call, std::optional<float> seed) {
    const OutputTensor y = call.output();
    const uint64_t key =
        seed ? cpu::random_bits(std::bit_cast<uint32_t>(*seed), runs_++) : call.random_seed();
    return {key, y.size(), scalar_type(y), y.raw()};
  }

 private:
  uint64_t runs_ = 0;
};

class Random : public MovingPlugin<Random, RandomParam> {
 public:
  bool accept(Node node) {
    is_normal_ = node.op_type().starts_with("RandomNormal");
    return true;
  }

  void enqueue(const Call& call) {
    const cpu::Draws draws = series_.next(call, param().seed);
    if (is_normal_) {
      cpu::draw_normal(draws, param().mean, param().scale, parallel_of(call));
    } else {
      cpu::draw_uniform(draws, param().low, param().high, parallel_of(call));
    }
  }

 private:
  DrawSeries series_;
  bool is_normal_ = false;
};

class Bernoulli : public RealPlugin<Bernoulli, SeededParam> {
 public:
  template <class T>
  void enqueue(const Call& call) {
    cpu::draw_bernoulli(series_.next(call, param().seed), call.input(0).data<T>(),
                        parallel_of(call));
  }

 private:
  DrawSeries series_;
};

class Multinomial : public RealPlugin<Multinomial, MultinomialParam> {
 public:
  static void configure(const Setup& setup) { setup.reserve_workspace(setup.input(0).bytes()); }

  template <class T>
  void enqueue(const Call& call) {
    const Tensor logits = call.input(0);
    const bool drawn =
        cpu::draw_classes(series_.next(call, param().seed), logits.data<T>(), logits.dim(0),
                          logits.dim(1), call.workspace<T>(), parallel_of(call));
    require(drawn, "a row of logits holds a NaN or +inf, or nothing but -inf");
  }

 private:
  DrawSeries series_;
};

MINI_INFER_ON_LOAD add_plugins<Random>({"RandomNormal", "RandomUniform", "RandomNormalLike",
                                        "RandomUniformLike"});
REGISTER_PLUGIN(Bernoulli, "", "Bernoulli");
REGISTER_PLUGIN(Multinomial, "", "Multinomial");

}  // namespace
}  // namespace mini_infer::cpu_packs
