// A body that is planned as far as the types of its results. No weight of its own is packed and no
// tactic timed yet, so a loop can afford to try several.
#pragma once

#include "host/planner/planner.h"

namespace mini_infer {

// What is known of a value that a body returns. A dim that is missing is decided by the run.
struct Outline {
  DataType dtype = DataType::kUndefined;
  std::optional<ir::BoxedType> boxed_type;
  std::vector<std::optional<Dim>> dims;

  static Outline anything(DataType dtype) { return {dtype, ir::BoxedType()}; }
  bool is_anything() const { return boxed_type && !boxed_type->is_container(); }
  ValueKind kind() const { return boxed_type ? boxed_type->kind : ValueKind::kTensor; }
};

// What holds of a value that may be either.
Outline either(Outline a, const Outline& b);

class BodyDraft {
 public:
  // The body is the node's in that role. The signature has its own inputs, as the writer has
  // described them. Of the values that it captures, the constants become its own.
  BodyDraft(const Platform& platform, const ir::Node& node, const std::string& role,
            Signature signature, SignatureWriter& writer);

  // Not ok if the body cannot be planned for these inputs. It then has no results.
  const Status& status() const { return status_; }

  // In the sizes of the graph around it.
  const std::vector<Outline>& results() const { return results_; }
  const ir::Value& result(size_t output) const { return *graph().outputs[output].value; }
  bool returns_unchanged(size_t input, size_t output) const {
    return &result(output) == graph().inputs[input];
  }

  // Plans the rest. The body keeps a misfit for the run that reaches it; other failures are thrown.
  std::shared_ptr<const Body> finish();

 private:
  const ir::Graph& graph() const { return planner_.planning().graph; }
  void outline_results(const SignatureWriter& writer);

  std::string role_;
  std::shared_ptr<Body> body_;
  Planner planner_;
  Status status_;
  std::vector<Outline> results_;
};

}  // namespace mini_infer
