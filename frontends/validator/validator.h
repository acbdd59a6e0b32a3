// Checks that a pack keeps the ABI's promises. Everything here runs the pack's code, which may
// crash or hang: `mini-infer check` calls it in child processes.
#pragma once

#include <functional>
#include <memory>

#include "mini_infer/core/engine_config.h"
#include "mini_infer/graph/graph.h"

namespace mini_infer::validator {

struct Environment;

struct Check {
  std::string name;

  // Throws what it finds. Returns false if there was nothing to check.
  std::function<bool()> run;
};

// An operator, a converter, a back end or a case.
struct Subject {
  std::string name;

  // Makes the nodes to try, and runs each once. Returns no checks if it can make none.
  std::function<std::vector<Check>()> prepare;
};

class MINI_INFER_API Validator {
 public:
  // Loads the pack at this path, ranked first, beside the packs that the config finds.
  Validator(const std::string& path, EngineConfig config);
  ~Validator();

  // Loads the same packs, on the pack's device.
  const EngineConfig& config() const;

  // All that the pack registers, on made-up nodes.
  std::vector<Subject> subjects() const;

  // The nodes that the pack takes in a model, once that is rewritten, at these inputs' sizes.
  std::vector<Subject> subjects_in(Graph model, const std::map<std::string, Tensor>& inputs) const;

 private:
  std::unique_ptr<Environment> environment_;
};

}  // namespace mini_infer::validator
