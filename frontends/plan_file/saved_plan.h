// The part of a plan file that is good for one kind of device: the optimised graph, the chosen
// plugins and the packed weights. Loading it skips every pass but the lowering.
#pragma once

#include "frontends/plan_file/portable.h"
#include "host/planner/planner.h"

namespace mini_infer {

inline constexpr int kSavedNumber = -1;
inline constexpr int kSavedSymbol = -2;

// Plans the model, and fills in the index's plan and packs.
std::shared_ptr<const Program> plan_and_write(const Graph& model, const Platform& platform,
                                              ArchiveWriter& archive, saved::Index& index);

// Fails as not implemented if a pack no longer does what it did. The model is loaded only by a run
// that needs it planned again.
std::shared_ptr<const Program> read_plan(const saved::Plan& plan, const Graph& interface,
                                         const Platform& platform, const ArchiveReader& archive,
                                         std::function<Graph()> load_model);

}  // namespace mini_infer
