// Fuses Mul(Tanh(Mul(x, a)), Sigmoid(Mul(y, b))) in a model that has never heard of this pack.
#include "gated_tanh.h"

using namespace mini_infer::sdk;

namespace {

struct Scaled {
  Value value;
  float factor;
};

// What an activation reads, without a multiplication by a constant that serves only it.
Scaled argument_of(Node activation) {
  const Value argument = activation.input(0);
  const Node mul = argument.producer();

  if (mul.is("Mul") && argument.sole_consumer()) {
    for (const int side : {0, 1}) {
      const Value factor = mul.input(side);
      if (factor.is_constant() && product(factor.shape()).is(1)) {
        return {mul.input(1 - side), factor.constant().scalar<float>()};
      }
    }
  }
  return {argument, 1};
}

void fuse_gated_tanh(Node mul, Patch& patch) {
  Node tanh = mul.input(0).producer();
  Node sigmoid = mul.input(1).producer();
  if (tanh.is("Sigmoid")) {
    std::swap(tanh, sigmoid);
  }
  if (!tanh.is("Tanh") || !tanh.output().sole_consumer() || !sigmoid.is("Sigmoid") ||
      !sigmoid.output().sole_consumer()) {
    return;
  }

  // Mul broadcasts and our operator does not. Its rule would accept sizes that merely may be
  // equal, and refuse the run in which they are not.
  const Scaled x = argument_of(tanh);
  const Scaled y = argument_of(sigmoid);
  if (same_shape(x.value.shape(), y.value.shape())) {
    const Node fused = patch.add_node({"custom", "customGatedTanh", 1}, {x.value, y.value},
                                      GatedTanhParam{x.factor, y.factor});
    patch.replace(mul.output(), fused.output());
  }
}

// Before the stock packs, which would fold the factors and activations into whatever precedes them.
REGISTER_REWRITE(fuse_gated_tanh, "", "Mul").phase(MI_PHASE_RECOGNISE);

}  // namespace
