// Makes up nodes for an operator of which only the schema is known, by trying likely inputs until
// its rule and the pack accept some.
#pragma once

#include "host/validator/probe.h"
#include "host/validator/rig.h"

namespace mini_infer::validator {

std::vector<Probe> invent_probes(const Rig& rig, const Schema& schema, int version);

std::vector<Probe> invent_conversions(const Rig& rig, const Creator& converter);

}  // namespace mini_infer::validator
