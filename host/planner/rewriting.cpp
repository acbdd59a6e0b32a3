#include "host/planner/rewriting.h"

#include "host/graph/type_filter.h"
#include "host/planner/candidates.h"
#include "host/planner/patch.h"
#include "host/planner/rewrite_observer.h"

namespace mini_infer {
namespace {

// Two rewrites may undo each other. The graph is right after every patch, so stopping is safe.
constexpr int kMaxRounds = 16;

bool is_due(const Planning& planning, const Rewrite& rewrite, const ir::Node& node) {
  if (!node.linked || node.op != rewrite.op || node.has_boxes() || !node.quantizations.empty() ||
      !rewrite.accepted.allows(node.opt_in_types())) {
    return false;
  }
  if (const RewriteObserver* observer = RewriteObserver::current()) {
    const RewriteObserver::Permission permission = observer->permission(rewrite);
    if (permission != RewriteObserver::Permission::kAsUsual) {
      return permission == RewriteObserver::Permission::kAlways;
    }
  }
  return !rewrite.decomposes() || !find_candidate(planning.registry, node, planning.device_type());
}

bool try_rewrite(const Planning& planning, const Rewrite& rewrite, const ir::Node& node) {
  const auto where = [&] {
    return fmt::format("the rewrite {} in the pack {}, at {}", rewrite.name, rewrite.pack->name,
                       node.describe());
  };

  return with_context(where, [&] {
    const TypeFilter filter(rewrite.accepted);
    Patch patch(planning, rewrite, node);
    const mi_status status = rewrite.table.apply(rewrite.table.user, &node, &patch);
    if (status == MI_DECLINED) {
      const std::string reason = last_error();
      // The rules of a translation's parts check the node, and nothing else could say why it fails.
      if (rewrite.table.phase == MI_PHASE_TRANSLATE &&
          !find_candidate(planning.registry, node, "cpu")) {
        refuse("{}", reason);
      }
      log(LogLevel::kDebug, fmt::format("{} ends: {}", where(), reason));
      if (RewriteObserver* observer = RewriteObserver::current()) {
        observer->on_refused(rewrite, reason);
      }
      return false;
    }
    check(status);
    return patch.commit();
  });
}

// Each rewrite sees the whole graph before the next one does, so a higher rank wins a contested
// node.
bool run_round(const Planning& planning, const std::vector<const Rewrite*>& rewrites,
               int first_node) {
  bool changed = false;
  std::vector<ir::Node*> nodes = planning.graph.nodes();

  for (const Rewrite* rewrite : rewrites) {
    bool fired = false;
    for (const ir::Node* node : nodes) {
      if (node->id >= first_node && is_due(planning, *rewrite, *node)) {
        fired = try_rewrite(planning, *rewrite, *node) || fired;
      }
    }
    if (fired) {
      changed = true;
      nodes = planning.graph.nodes();
    }
  }
  return changed;
}

// Runs the phases in a range, and starts only from nodes that are no older than `first_node`.
void run_phases(const Planning& planning, const auto& phases, int first_node = 0) {
  for (const auto& [phase, rewrites] : phases) {
    int round = 0;
    while (round < kMaxRounds && run_round(planning, rewrites, first_node)) {
      ++round;
    }
    if (round == kMaxRounds) {
      log(LogLevel::kInfo, fmt::format("the rewrites of phase {} did not settle", phase));
    }
  }
}

}  // namespace

void rewrite_graph(const Planning& planning) {
  std::map<int, std::vector<const Rewrite*>> phases;
  for (const Rewrite* rewrite : planning.registry.rewrites(planning.device_type())) {
    if (planning.config.optimize || rewrite->decomposes()) {
      phases[rewrite->table.phase].push_back(rewrite);
    }
  }

  const auto first_decomposing = phases.lower_bound(MI_PHASE_DECOMPOSE);
  run_phases(planning, std::ranges::subrange(phases.begin(), first_decomposing));
  const auto first_part = static_cast<int>(planning.graph.node_count());
  run_phases(planning, std::ranges::subrange(first_decomposing, phases.end()));

  // The parts of what was spelled out have not had their turn to fuse.
  if (planning.config.optimize && planning.graph.node_count() > first_part) {
    run_phases(planning, phases, first_part);
  }
}

}  // namespace mini_infer
