// From a command line to a config, packs and a graph.
#pragma once

#include "frontends/cli/commands.h"
#include "mini_infer/mini_infer.h"

namespace mini_infer::cli {

// The target's config, if there is one, under the flags.
RunConfig read_config(const Options& options);

// The same, once what it names on the hub has been fetched. Also sets the log level.
RunConfig resolve_config(const Options& options);

// If the model uses what is not implemented, the failure also lists its missing operators.
Graph load_graph(const std::string& path, const PluginRegistry& registry);

// Fails, with a suggestion, if none has the name. The kind is "input" or "output".
const TensorInfo& find_tensor(const std::vector<TensorInfo>& tensors, const std::string& name,
                              std::string_view kind);

// The inputs that have no default.
std::vector<TensorInfo> required_inputs(std::vector<TensorInfo> inputs);

// The task detect has this one entry among the config's outputs, which is none of the model's.
inline constexpr const char* kBoxes = "boxes";

struct Target {
  // Also puts the --input flags into the config, and checks its inputs' names.
  explicit Target(const Options& options);

  // Shows a progress bar while tactics are timed. With a path, it also writes a plan file.
  Result<InferencePlan> plan(EngineConfig engine, const std::string& save_to = "") const;

  // With its nodes, which a plan file reads only now.
  Graph model() const { return plan_file ? plan_file->model().value() : graph; }

  RunConfig config;
  PluginRegistry registry;
  std::optional<PlanFile> plan_file;
  Graph graph;  // Of a plan file, only the interface.
};

}  // namespace mini_infer::cli
