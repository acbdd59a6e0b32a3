// SoftClip(x) = limit * tanh(x / limit)
#pragma once

#include "mini_infer/sdk.h"

// The node's attributes, with their defaults.
struct SoftClipParam {
  float limit = 1;

  void fields(mini_infer::sdk::Fields& field) { field("limit", limit); }
};
