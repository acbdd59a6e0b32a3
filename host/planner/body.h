// A graph that runs inside another as a program of its own. It is planned for each set of types and
// ranks that it meets: while its model is planned if they are known, and otherwise by a run.
#pragma once

#include <mutex>

#include "host/planner/platform.h"

namespace mini_infer {

struct Program;

// The types of a body's inputs.
using Signature = std::vector<TensorInfo>;

class Body {
 public:
  // The graph is closed. The signature says what is known of its inputs.
  Body(const Platform& outer, Graph graph, Signature signature);

  const Graph& graph() const { return graph_; }
  const Signature& signature() const { return signature_; }

  // Any thread may call these.
  std::shared_ptr<const Program> program() const { return program_for(signature_); }
  std::shared_ptr<const Program> program_for(const Signature& signature) const;
  size_t weight_bytes() const;

  static constexpr size_t kMaxPrograms = 8;

 private:
  Platform platform_;
  Graph graph_;
  Signature signature_;

  mutable std::mutex mutex_;
  mutable std::list<std::pair<std::string, std::shared_ptr<const Program>>> programs_;
};

// Describes outer values to a body, giving equal sizes equal names.
class SignatureWriter {
 public:
  TensorInfo describe(const ir::Value& value) { return describe(value, value.dims); }
  TensorInfo describe(const ir::Value& value, const std::vector<Dim>& dims);

  // The outer size that a dim of the body's program is known to equal.
  std::optional<Dim> outer_dim(const Program& program, Dim inner) const;

 private:
  std::map<std::string, Dim> dims_;
};

}  // namespace mini_infer
