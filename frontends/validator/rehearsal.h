// A whole model, planned and run as a user's is.
#pragma once

#include "frontends/validator/environment.h"
#include "frontends/validator/results.h"
#include "mini_infer/runtime/inference_plan.h"

namespace mini_infer::validator {

using TensorsByName = std::map<std::string, Tensor>;

InferencePlan plan_model(const Environment& environment, const Graph& model);

// An output that is no tensor is left out.
Results run_model(const InferencePlan& plan, const TensorsByName& inputs);

}  // namespace mini_infer::validator
