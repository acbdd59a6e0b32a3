// Takes nodes out of a real model.
#pragma once

#include "frontends/validator/environment.h"
#include "frontends/validator/probe.h"

namespace mini_infer::validator {

// One probe for each different node that the pack takes, once the model is rewritten. The model's
// inputs and constants keep their data; what other nodes would compute is made up.
std::vector<Probe> extract_probes(const Environment& environment, Graph model,
                                  const std::map<std::string, Tensor>& inputs);

}  // namespace mini_infer::validator
