// Checking a patch and applying it. A rewrite only matches a pattern: whether taking it is safe,
// and wanted, is decided here, once for every pack.
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "host/planner/candidates.h"
#include "host/planner/patch.h"
#include "host/planner/rewrite_observer.h"

namespace mini_infer {
namespace {

const Pack* pack_that_takes(const Planning& planning, const ir::Node& node,
                            const std::string& device) {
  const auto candidate = find_candidate(planning.registry, node, device);
  return candidate ? candidate->plugin.creator().pack : nullptr;
}

}  // namespace

bool Patch::commit() {
  std::erase_if(replacements_, [](const Replacement& each) {
    return each.old_value == each.new_value || each.old_value->use_count() == 0;
  });
  if (replacements_.empty()) {
    return false;
  }

  read_filled_constants();
  drop_unused_nodes();
  std::vector<ir::Node*> swallowed = find_swallowed_nodes();
  inherit_settings(swallowed);

  RewriteObserver* observer = RewriteObserver::current();
  if (const auto reason = objection(swallowed)) {
    log(LogLevel::kDebug,
        fmt::format("{} is not taken at {}: {}", rewrite_.name, anchor_.describe(), *reason));
    if (observer != nullptr) {
      observer->on_refused(rewrite_, *reason);
    }
    return false;
  }

  hand_down_sources(std::move(swallowed));
  apply();
  if (observer != nullptr) {
    observer->on_taken(rewrite_);
  }
  return true;
}

void Patch::drop_unused_nodes() {
  std::unordered_set<const ir::Node*> needed;
  for (const Replacement& each : replacements_) {
    needed.insert(each.new_value->producer);
  }
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    if ((*node)->decides_sizes()) {
      needed.insert(*node);
    }
    for (const ir::Value* input : (*node)->inputs) {
      if (input != nullptr && needed.contains(*node)) {
        needed.insert(input->producer);
      }
    }
  }
  std::erase_if(nodes_, [&](const ir::Node* node) { return !needed.contains(node); });
}

// The existing nodes that nothing would read after the patch.
std::vector<ir::Node*> Patch::find_swallowed_nodes() const {
  std::unordered_map<const ir::Value*, ptrdiff_t> added_uses;
  std::vector<ir::Node*> suspects;

  for (const auto& [old_value, new_value] : replacements_) {
    added_uses[old_value] -= static_cast<ptrdiff_t>(old_value->use_count());
    ++added_uses[new_value];
    suspects.push_back(old_value->producer);
  }
  for (const ir::Node* node : nodes_) {
    for (const ir::Value* input : node->inputs) {
      ++added_uses[input];
    }
  }

  const auto is_unread = [&](const ir::Value* value) {
    return value == nullptr || static_cast<ptrdiff_t>(value->use_count()) + added_uses[value] == 0;
  };

  std::vector<ir::Node*> swallowed;
  std::unordered_set<const ir::Node*> seen;
  while (!suspects.empty()) {
    ir::Node* node = suspects.back();
    suspects.pop_back();
    const bool has_heirs = node == &anchor_ && inherited_dims_ > 0;
    if ((node->decides_sizes() && !has_heirs) ||
        !std::all_of(node->outputs.begin(), node->outputs.end(), is_unread) ||
        !seen.insert(node).second) {
      continue;
    }

    swallowed.push_back(node);
    for (const ir::Value* input : node->inputs) {
      if (input != nullptr && input->producer != nullptr) {
        --added_uses[input];
        suspects.push_back(input->producer);
      }
    }
  }
  return swallowed;
}

// What the user has said of a node holds for what replaces it, the higher precision winning.
void Patch::inherit_settings(const std::vector<ir::Node*>& swallowed) {
  for (ir::Node* node : nodes_) {
    for (const ir::Node* old_node : swallowed) {
      node->precision = std::min(node->precision, old_node->precision);
      if (!old_node->pinned_pack.empty()) {
        node->pinned_pack = old_node->pinned_pack;
      }
    }
  }
}

int64_t Patch::first_reader_order() const {
  int64_t first = std::numeric_limits<int64_t>::max();
  for (const Replacement& each : replacements_) {
    for (const ir::Use& use : each.old_value->uses) {
      first = std::min(first, use.node->order);
    }
  }
  return first;
}

// Whether a replacement depends on a node that is going to read one.
bool Patch::makes_cycle() const {
  std::unordered_set<const ir::Node*> readers;
  std::vector<const ir::Value*> pending;
  for (const auto& [old_value, new_value] : replacements_) {
    for (const ir::Use& use : old_value->uses) {
      readers.insert(use.node);
    }
    pending.push_back(new_value);
  }

  // Nothing before the first reader can depend on one, which keeps this search local.
  const int64_t horizon = first_reader_order();
  std::unordered_set<const ir::Node*> seen;

  while (!pending.empty()) {
    const ir::Node* node = pending.back() != nullptr ? pending.back()->producer : nullptr;
    pending.pop_back();
    if (node == nullptr || (node->linked && node->order < horizon) || !seen.insert(node).second) {
      continue;
    }
    if (readers.contains(node)) {
      return true;
    }
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  return false;
}

// The pack that would run the node, if the user has put it above the rewrite's own.
const Pack* Patch::protecting_pack(const ir::Node& node) const {
  const auto outranks = [&](const Pack* pack) {
    return pack != rewrite_.pack &&
           (pack->tier > rewrite_.pack->tier || pack->name == node.pinned_pack);
  };

  // A pack on the CPU protects its node in a plan for another device only when pinned to it.
  for (const std::string& device : {planning_.device_type(), std::string("cpu")}) {
    const auto creators = planning_.registry.creators(node.op, node.version, device);
    if (std::none_of(creators.begin(), creators.end(),
                     [&](const Creator* creator) { return outranks(creator->pack); })) {
      continue;
    }

    const auto candidate = find_candidate(planning_.registry, node, device);
    const Pack* pack = candidate ? candidate->plugin.creator().pack : nullptr;
    if (pack != nullptr && outranks(pack) &&
        (device == planning_.device_type() || pack->name == node.pinned_pack)) {
      return pack;
    }
  }
  return nullptr;
}

std::optional<std::string> Patch::objection(const std::vector<ir::Node*>& swallowed) const {
  for (const auto& [old_value, new_value] : replacements_) {
    if (old_value->dtype != new_value->dtype || old_value->dims != new_value->dims ||
        old_value->boxed_type != new_value->boxed_type) {
      return fmt::format("the type or shape of '{}' might change", old_value->name);
    }
    for (const Replacement& other : replacements_) {
      if (other.old_value == new_value) {
        return "a replacement is itself replaced";
      }
    }
  }
  if (makes_cycle()) {
    return "it would make a cycle";
  }
  if (inherited_dims_ > 0 && (inherited_dims_ < anchor_.late_dims.size() ||
                              std::ranges::find(swallowed, &anchor_) == swallowed.end())) {
    return "its late sizes would be decided twice, or never";
  }

  // The node has no plugin to lose, and its parts may be decomposed in turn or run on the CPU.
  if (rewrite_.decomposes()) {
    return std::nullopt;
  }

  // Nodes that fall back to the CPU lose nothing if their replacement does too.
  const auto only_on_cpu = [&](const std::vector<ir::Node*>& nodes) {
    return std::ranges::none_of(nodes, [&](const ir::Node* node) {
      return pack_that_takes(planning_, *node, planning_.device_type()) != nullptr;
    });
  };

  std::unordered_set<const Pack*> new_owners;
  for (const ir::Node* node : nodes_) {
    const Pack* owner = pack_that_takes(planning_, *node, planning_.device_type());
    if (owner == nullptr && only_on_cpu(swallowed)) {
      owner = pack_that_takes(planning_, *node, "cpu");
    }
    if (owner == nullptr) {
      return fmt::format("no pack takes the new {}", node->op.to_string());
    }
    new_owners.insert(owner);
  }

  // A pack loses nothing if it also runs the result, as when a scale is folded into its weights.
  for (const ir::Node* node : swallowed) {
    if (const Pack* pack = protecting_pack(*node); pack && !new_owners.contains(pack)) {
      return fmt::format("{} belongs to the pack {}", node->describe(), pack->name);
    }
  }
  return std::nullopt;
}

void Patch::hand_down_sources(std::vector<ir::Node*> swallowed) {
  if (nodes_.empty()) {
    return;
  }
  std::sort(swallowed.begin(), swallowed.end(),
            [](const ir::Node* a, const ir::Node* b) { return a->order < b->order; });

  std::list<std::string> sources;
  for (ir::Node* node : swallowed) {
    sources.splice(sources.end(), node->sources);
  }
  if (sources.empty()) {
    sources = anchor_.sources;
  }

  for (ir::Node* node : nodes_) {
    node->name = sources.front();
  }
  for (size_t index = 1; index < nodes_.size(); ++index) {
    nodes_[index]->sources = sources;
  }
  nodes_[0]->sources = std::move(sources);
}

void Patch::apply() {
  ir::Graph& graph = planning_.graph;
  const int64_t horizon = first_reader_order();

  // New nodes take the place of the first that they replace, or follow their inputs.
  int64_t place = horizon;
  bool in_order = true;
  for (const Replacement& each : replacements_) {
    place = std::min(place, each.old_value->producer->order);
  }
  for (ir::Node* node : nodes_) {
    node->order = place;
    for (const ir::Value* input : node->inputs) {
      if (input != nullptr && input->producer != nullptr) {
        node->order = std::max(node->order, input->producer->order + 1);
      }
    }

    // The next ones may have its sizes without reading it.
    if (node->decides_sizes()) {
      place = node->order + 1;
      in_order = in_order && place < horizon;
    }
  }

  for (const auto& [old_value, new_value] : replacements_) {
    if (std::find(values_.begin(), values_.end(), new_value) != values_.end()) {
      new_value->name = old_value->name;
    }
    in_order = in_order && (!new_value->producer || new_value->producer->order < horizon);
    graph.replace_uses(*old_value, *new_value);
  }

  // Linked only now, so that a new node may read the value that it replaces.
  for (ir::Node* node : nodes_) {
    graph.link(*node);
  }
  for (const Replacement& each : replacements_) {
    ir::Node& node = *each.old_value->producer;
    if (&node == &anchor_ && inherited_dims_ > 0) {
      node.late_dims.clear();
    }
    if (node.linked && ir::Graph::is_unused(node)) {
      graph.remove(node);
    }
  }

  graph.guards.insert(graph.guards.end(), guards_.begin(), guards_.end());
  if (!in_order) {
    graph.sort();
  }
}

}  // namespace mini_infer
