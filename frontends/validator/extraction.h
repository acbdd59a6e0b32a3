// Takes the nodes that the pack runs out of a model, as the planner leaves them.
#pragma once

#include "frontends/validator/environment.h"
#include "frontends/validator/probe.h"
#include "frontends/validator/validator.h"

namespace mini_infer::validator {

struct Extraction {
  // A node whose shape rule gives what the rest of the model, or its answers, contradict.
  struct WrongRule {
    std::string node;
    std::string problem;
  };

  std::vector<Probe> probes;
  std::vector<Probe> boxed;  // Without inputs: these run only as part of the model.
  std::optional<WrongRule> wrong_rule;
};

Extraction extract_nodes(const Environment& environment, const Sample& sample);

}  // namespace mini_infer::validator
