// The rewrite's pattern, on which `mini-infer check` tries it.
#include "mini_infer/sdk/example.h"

using namespace mini_infer::sdk;

namespace {

void spelled_out(Example& example) {
  const Value x = example.op("Mul", example.input({3, 37}), 0.5);
  const Value y = example.op("Mul", example.input({3, 37}), 2);
  example.op("Mul", {example.op("Tanh", {x}), example.op("Sigmoid", {y})});
}

REGISTER_EXAMPLE(spelled_out);

}  // namespace
