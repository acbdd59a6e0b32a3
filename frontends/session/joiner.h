// Several requests as the tensors of one run, and its outputs as theirs again.
#pragma once

#include <span>

#include "mini_infer/session.h"

namespace mini_infer {

using NamedInputs = std::vector<std::pair<std::string, Datum>>;

// One request's share of a run.
struct BatchPart {
  std::vector<Tensor> tensors;  // In the order of the joiner's inputs.
  int64_t rows = 0;
  int64_t length = 0;  // 0 if it cannot be padded.
  Shape other_sizes;   // Parts can be joined if these are equal.
};

class Joiner {
 public:
  // With a mask, the inputs that share its second axis are padded along it, with zeros.
  Joiner(const InferencePlan& plan, const std::string& mask);

  // The inputs that have no default.
  const std::vector<TensorInfo>& inputs() const { return inputs_; }

  // Why the model's types and shapes rule it out. Empty if they do not.
  std::string obstacle() const;

  // Nothing for a request that has to run by itself, as a malformed one does.
  std::optional<BatchPart> part_of(const NamedInputs& inputs) const;

  NamedInputs join(std::span<const BatchPart* const> parts) const;

  // A copy of each part's outputs. The names are those that the run was asked for.
  std::vector<std::vector<Datum>> split(const std::vector<Datum>& outputs,
                                        const std::vector<std::string>& names,
                                        std::span<const BatchPart* const> parts) const;

 private:
  bool has_length(const TensorInfo& tensor) const;
  std::string obstacle_in(const TensorInfo& tensor) const;
  bool follows_from_input_sizes(const Extent& extent) const;

  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
  std::optional<size_t> mask_;  // Among the inputs.
};

// Whether they have the same shapes, equal integers, and floats within that relative L2 error.
bool are_close(const std::vector<Datum>& first, const std::vector<Datum>& second, double tolerance);

}  // namespace mini_infer
