#pragma once

#include <string>
#include <string_view>

#include "mini_infer/core/tensor.h"

namespace mini_infer {

class StateData;

// What one stream, conversation or camera carries from each run to the next: the tensors that the
// config's `state` names, and what plugins keep. It lives on the plan's device, and any context of
// that plan can run it, one at a time.
//
// It starts as zeros. An open size takes its value from the other inputs of the first run, or else
// starts at 0. A run that fails leaves it as it was, or else unusable until it is reset.
class MINI_INFER_API State {
 public:
  State(State&& other) noexcept = default;
  State& operator=(State&& other) noexcept = default;
  ~State() = default;

  // Makes it as it was at first.
  Status reset();

  // One that goes on from here by itself.
  Result<State> copy() const;

  // Those of the inputs that it feeds.
  std::vector<std::string> names() const;

  // Whether that output of the model goes into it.
  bool takes_output(std::string_view name) const;

  // A copy in host memory. Either name of a pair will do.
  Result<Tensor> get(std::string_view name) const;

  // Copies a tensor that is in host memory or on the plan's device.
  Status set(std::string_view name, const Tensor& tensor);

 private:
  friend class ExecutionContext;
  friend class InferencePlan;
  friend class StateData;

  explicit State(std::shared_ptr<StateData> data) : data_(std::move(data)) {}

  std::shared_ptr<StateData> data_;
};

}  // namespace mini_infer
