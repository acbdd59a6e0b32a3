// Whole models, from a pack's examples and from single nodes.
#pragma once

#include "frontends/validator/environment.h"
#include "frontends/validator/probe.h"
#include "frontends/validator/validator.h"

namespace mini_infer::validator {

Sample sample_of(const Environment& environment, const Example& example);
Sample sample_of(const Probe& probe);

}  // namespace mini_infer::validator
