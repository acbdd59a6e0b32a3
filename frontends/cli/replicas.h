// The model on each of the config's devices. Each replica serves one thread.
#pragma once

#include "frontends/cli/batches.h"
#include "frontends/cli/session.h"

namespace mini_infer::cli {

class Replicas {
 public:
  explicit Replicas(const Session& session);

  size_t size() const { return replicas_.size(); }
  const std::vector<std::string>& outputs() const { return outputs_; }

  RunResult run(size_t replica, const Batch& batch);

  // If the model fails on the batch, its images run one by one. Those on which it fails are then
  // treated as the reader treats a bad file.
  std::vector<RunResult> run_images(size_t replica, const Batch& batch, const BatchReader& reader);

 private:
  struct Replica {
    Device device;
    ExecutionContext context;
  };

  Status execute(size_t replica, const Batch& batch);
  RunResult collect(size_t replica, const Batch& batch) const;

  const RunConfig& config_;
  std::vector<Replica> replicas_;
  std::vector<std::string> outputs_;
  std::map<std::string, Ranking> rankings_;
};

}  // namespace mini_infer::cli
