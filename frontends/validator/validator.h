// Checks that a pack keeps the ABI's promises. Everything here runs the pack's code, which may
// crash or hang: `mini-infer check` calls it in child processes.
#pragma once

#include <functional>
#include <memory>

#include "mini_infer/core/engine_config.h"
#include "mini_infer/graph/graph.h"

namespace mini_infer::validator {

struct Environment;

// A whole model to try the pack on: one of its own examples, or the user's case.
struct Sample {
  Graph model;
  std::map<std::string, Tensor> inputs;
  std::map<std::string, Tensor> answers;  // Where they are known.
};

struct SampleSource {
  std::string name;
  std::function<Sample()> load;
};

struct Check {
  std::string name;

  // Throws what it finds. Returns false if there was nothing to check.
  std::function<bool()> run;
};

struct Preparation {
  std::vector<Check> checks;
  std::string advice;  // Where there are none: why, and what would help.
};

// An operator, a converter, a rewrite, a back end, or a sample's node.
struct Subject {
  std::string name;
  std::string tries;  // What the pack has registered that this is a trial of.

  // Makes what is to be tried, and runs it once.
  std::function<Preparation()> prepare;
};

class MINI_INFER_API Validator {
 public:
  // Loads the pack at this path, ranked first, beside the packs that the config finds.
  Validator(const std::string& path, EngineConfig config);
  ~Validator();

  // Loads the same packs, on the pack's device.
  const EngineConfig& config() const;

  // Those that the pack declares.
  std::vector<SampleSource> examples() const;

  // All that the pack registers: its plugins on made-up nodes, and its rewrites on those and on
  // the samples.
  std::vector<Subject> subjects(const std::vector<SampleSource>& samples) const;

  // The nodes that the pack takes in a sample, once that is rewritten.
  std::vector<Subject> subjects_in(const Sample& sample) const;

  // Plans and runs it.
  void run(const Sample& sample) const;

 private:
  std::unique_ptr<Environment> environment_;
};

}  // namespace mini_infer::validator
