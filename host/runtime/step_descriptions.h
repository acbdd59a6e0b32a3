#pragma once

#include "host/planner/program.h"

namespace mini_infer {

// A program's steps as the public interface shows them.
std::vector<StepInfo> describe_steps(const Program& program);

}  // namespace mini_infer
