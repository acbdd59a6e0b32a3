#pragma once

#include "frontends/generation/planned_graph.h"
#include "mini_infer/generator.h"

namespace mini_infer::generation {

// The encoder of a model such as T5 or Whisper.
class Encoder : public PlannedGraph {
 public:
  Encoder(const std::string& path, const EngineConfig& config, const PluginRegistry& registry);

  Generator::Encoder kind() const;

  // Checks the part of a prompt that is for the encoder, and copies it. Any thread may call this.
  Tensor input_of(const Prompt& prompt) const;

  // The same input twice in a row costs one run, as when speech is read for its language first.
  Tensor encode(const Tensor& input, const Cancellation& is_cancelled);

 private:
  Tensor last_input_;
  Tensor last_result_;
};

}  // namespace mini_infer::generation
