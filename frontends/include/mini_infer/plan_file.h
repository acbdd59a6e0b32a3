// A plan on disk. It also holds the portable model, so it opens wherever its packs are.
#pragma once

#include "mini_infer/runtime/inference_plan.h"

namespace mini_infer {

// A handle to the open file. A plan that comes from it owns its weights. Once the file has been
// overwritten, loading another plan or the model's constants fails.
class MINI_INFER_API PlanFile {
 public:
  // Whether the file starts as a plan file does.
  static bool is_plan_file(const std::string& path);

  // Plans the model and writes the file. An existing one is replaced only by a complete one.
  static Result<InferencePlan> build(const std::string& path, const Graph& graph,
                                     const EngineConfig& config, const PluginRegistry& registry);

  // Reads only the index.
  static Result<PlanFile> open(const std::string& path);

  // The config with what the plan was built for: device, precision, optimize, cpu_fallback, nodes
  // and dims. The file never says which packs to load, or from where.
  EngineConfig with_settings(EngineConfig config = {}) const;

  // The model's inputs, the names of its outputs and its info, without nodes or constants.
  const Graph& interface() const;

  Result<Graph> model() const;

  // The saved plan, if the settings, the device and its packs' builds are the same. Otherwise it
  // warns, and plans the model again. Fails if a pack that the saved plan uses is missing.
  Result<InferencePlan> load(const EngineConfig& config, const PluginRegistry& registry) const;

 private:
  struct Contents;

  explicit PlanFile(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

  std::shared_ptr<const Contents> contents_;
};

}  // namespace mini_infer
