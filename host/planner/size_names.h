// Input dims with one name are planned as one size, which is what lets a model's nodes fuse. But
// exporters also reuse a name for sizes that differ. A run that shows this gets a program in which
// that name joins nothing.
#pragma once

#include <span>

#include "host/planner/body.h"

namespace mini_infer {

// Plans a model again. Any thread may use it.
class Replanner {
 public:
  Replanner(Platform platform, std::function<Graph()> load_model)
      : platform_(std::move(platform)), load_model_(std::move(load_model)) {
    platform_.may_tune = false;
  }

  std::shared_ptr<const Program> program_for(const Signature& inputs) const;

  // Without this, planning again fails once the model's file has been overwritten.
  void own_model();

 private:
  Platform platform_;
  std::function<Graph()> load_model_;

  mutable PlanningMutex mutex_;
  mutable std::optional<Body> model_;
};

bool repeats_a_name(const Signature& signature);

// In all of these, there is a value of the right kind and rank for each input.

// Whether the dims that share a name have one size.
bool names_hold(const Program& program, std::span<const Datum> inputs);

// Takes away each name that the inputs give two sizes.
Signature without_false_names(Signature signature, std::span<const Datum> inputs);

// The program itself if its names hold, and otherwise one with the same inputs and outputs.
std::shared_ptr<const Program> program_for_inputs(const std::shared_ptr<const Program>& program,
                                                  std::span<const Datum> inputs);

// "the size 'n' is 1 in the input 'x' and 2 in 'z'", for inputs whose names do not hold.
std::string describe_disagreement(const Program& program, std::span<const Datum> inputs);

}  // namespace mini_infer
