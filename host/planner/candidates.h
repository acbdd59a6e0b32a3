// Asks the packs, in the order of their rank, who will run a node.
#pragma once

#include "host/planner/planning.h"

namespace mini_infer {

struct Candidate {
  Plugin plugin;
  std::vector<Format> formats;  // Those that the node's precision allows; never empty.
};

// Whether every tensor is linear, and has the model's type.
bool is_as_in_model(const Format& format, const ir::Node& node);

using FormatFilter = std::function<bool(const Format&)>;

// Its plugin, if it takes the node in a format that the filter lets through.
std::optional<Candidate> ask_creator(const Creator& creator, const Registry& registry,
                                     const ir::Node& node, const FormatFilter& filter);

// The first such plugin on this device.
std::optional<Candidate> find_candidate(const Registry& registry, const ir::Node& node,
                                        const std::string& device, const FormatFilter& filter = {});

}  // namespace mini_infer
