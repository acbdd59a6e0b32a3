// The model on each of the config's devices. As many threads as there are may run it at once.
#pragma once

#include "frontends/cli/batches.h"
#include "frontends/cli/target.h"

namespace mini_infer::cli {

class Replicas {
 public:
  // With `carries_state`, the runs are one stream, and so must come one after another.
  Replicas(const Target& target, bool carries_state);

  size_t size() const { return config_.replicas().size(); }
  const std::vector<std::string>& outputs() const { return outputs_; }

  // Those that the state does not give.
  std::vector<TensorInfo> inputs() const;

  RunResult run(const Batch& batch);

  // If the model fails on the batch, its images run one by one. Those on which it fails are then
  // treated as the reader treats a bad file.
  std::vector<RunResult> run_images(const Batch& batch, const BatchReader& reader);

 private:
  using Response = Session::Response;

  Result<Response> execute(const Batch& batch);
  RunResult collect(const Response& response, const Batch& batch) const;

  const RunConfig& config_;
  Session session_;
  std::map<std::string, Container> maps_;  // The inputs that are no tensors, and so in no batch.
  std::optional<State> state_;
  std::vector<std::string> outputs_;
  std::map<std::string, Ranking> rankings_;
  std::optional<Detection> detection_;
};

}  // namespace mini_infer::cli
