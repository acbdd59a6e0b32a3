// A rewrite must fire somewhere, and leave the answers as they were, at the edges of the floats
// too.
#pragma once

#include "frontends/validator/environment.h"
#include "frontends/validator/validator.h"

namespace mini_infer::validator {

Subject rewrite_subject(const Environment& environment, const Rewrite& rewrite,
                        const std::vector<SampleSource>& samples);

}  // namespace mini_infer::validator
