// Chooses a plugin and a format for each node.
#pragma once

#include "host/planner/planning.h"
#include "host/planner/sized_tactics.h"

namespace mini_infer {

struct Choice {
  ir::Node* node;
  Plugin plugin;
  Format format;

  // From a plan file.
  std::optional<std::string> tactic;
  std::string saved_state;
  SizedTactics sized_tactics;
};

// In the order in which the nodes run. Control flow has no plugin, and so no choice.
std::vector<Choice> select_plugins(const Planning& planning);

}  // namespace mini_infer
