// Makes up nodes for an operator of which only the schema is known, by trying likely inputs until
// its rule and the pack accept some.
#pragma once

#include "frontends/validator/environment.h"
#include "frontends/validator/probe.h"

namespace mini_infer::validator {

std::vector<Probe> invent_probes(const Environment& environment, const Schema& schema, int version);

std::vector<Probe> invent_conversions(const Environment& environment, const Creator& converter);

}  // namespace mini_infer::validator
