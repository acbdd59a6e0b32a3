// What bench, profile and compare run: the given inputs, and made-up ones for the rest.
#pragma once

#include "frontends/cli/inputs.h"
#include "frontends/cli/reports.h"
#include "frontends/cli/target.h"
#include "frontends/cli/tensors.h"

namespace mini_infer::cli {

struct Workload {
  DimSizes dims;
  TensorMap inputs;
  MapInputs maps;
  EngineConfig engine;  // Tuned for these dims.
};

// The sizes are written "batch=8,seq=128". A dim that has no name is called INPUT:AXIS.
Workload make_workload(const Target& target, const std::string& sizes);

}  // namespace mini_infer::cli
