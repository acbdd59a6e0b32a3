// Makes up nodes for an operator of which only the schema is known, by trying likely inputs until
// its rule and the pack accept some.
#pragma once

#include "frontends/validator/environment.h"
#include "frontends/validator/probe.h"

namespace mini_infer::validator {

// Stands for the last version of an operator that has no last version yet.
inline constexpr int kFarVersion = 1000;

// Without a device, float32 nodes that the operator's rule takes, whoever would run them.
std::vector<Probe> invent_probes(const Environment& environment, const Schema& schema, int version,
                                 const std::string& device);

std::vector<Probe> invent_conversions(const Environment& environment, const Creator& converter);

}  // namespace mini_infer::validator
