// From a model to a program: infer and fold, rewrite, choose plugins and formats, lower to steps.
#pragma once

#include "host/planner/program.h"

namespace mini_infer {

std::shared_ptr<const Program> plan(const Graph& model, const Platform& platform);

}  // namespace mini_infer
