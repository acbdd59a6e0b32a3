// AddPlugin(x) = x + valueToAdd
#pragma once

#include "mini_infer/sdk.h"

struct AddParam {
  float value = 0;

  void fields(mini_infer::sdk::Fields& field) { field.required("valueToAdd", value); }
};
