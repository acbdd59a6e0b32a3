// A graph that runs inside another as a program of its own. It is planned for each set of types and
// ranks that it meets: while its model is planned if they are known, and otherwise by a run.
#pragma once

#include "host/core/fork_safe_mutex.h"
#include "host/planner/platform.h"

namespace mini_infer {

struct Program;

// The types of a body's inputs.
using Signature = std::vector<TensorInfo>;

class Body {
 public:
  using Planned = Result<std::shared_ptr<const Program>>;

  // The graph is closed. The signature says what is known of its inputs.
  Body(const Platform& outer, Graph graph, Signature signature);

  const Graph& graph() const { return graph_; }
  const Signature& signature() const { return signature_; }

  // Any thread may call these. A body that does not fit its inputs is an error only once it runs.
  Planned program() const { return program_for(signature_); }
  Planned program_for(const Signature& signature) const;
  size_t weight_bytes() const;

  // For a body that a run may plan, when the model's file may have been overwritten.
  void own_constants() const;

  static constexpr size_t kMaxPrograms = 8;

 private:
  friend class BodyDraft;

  Graph graph_for(const Signature& signature) const;
  void remember(const Signature& signature, const Planned& planned) const;

  Platform platform_;
  mutable Graph graph_;
  Signature signature_;

  mutable PlanningMutex mutex_;
  mutable std::list<std::pair<std::string, Planned>> programs_;
};

// Whether planning failed because a node cannot take the values that it would be given.
inline bool is_misfit(const Status& status) {
  return status.code() == StatusCode::kInvalidArgument;
}

// Describes outer values to a body, giving equal sizes equal names.
class SignatureWriter {
 public:
  TensorInfo describe(const ir::Value& value) { return describe(value, value.dims); }
  TensorInfo describe(const ir::Value& value, const std::vector<Dim>& dims);

  // The outer size that an extent of a description stands for. None for one without a name.
  std::optional<Dim> outer_dim(const Extent& extent) const;

 private:
  std::map<std::string, Dim> dims_;
};

}  // namespace mini_infer
