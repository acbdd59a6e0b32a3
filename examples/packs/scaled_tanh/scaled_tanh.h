// customScaledTanh(x) = k * tanh(a * x)
#pragma once

#include "mini_infer/sdk.h"

struct ScaledTanhParam {
  float k = 1;
  float a = 1;

  void fields(mini_infer::sdk::Fields& field) {
    field("k", k);
    field("a", a);
  }
};
