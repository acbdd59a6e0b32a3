// customGatedTanh(x, y) = tanh(a * x) * sigmoid(b * y)
#pragma once

#include "mini_infer/sdk.h"

struct GatedTanhParam {
  float a = 1;
  float b = 1;

  void fields(mini_infer::sdk::Fields& field) {
    field("a", a);
    field("b", b);
  }
};
