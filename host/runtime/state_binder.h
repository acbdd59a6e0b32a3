// Takes a state through runs: feeds its tensors, collects the results, and keeps them or not.
#pragma once

#include "host/runtime/executor.h"
#include "host/runtime/state_data.h"

namespace mini_infer {

// It holds the state's claim, so it lives until its runs have been waited for.
class StateBinder {
 public:
  explicit StateBinder(std::shared_ptr<StateData> state);

  // The first open size of each tensor, if it has no name, then starts as the other inputs' batch.
  // The run must prove that right, by leaving the size as it was.
  void assume_unnamed_batch() { assumes_unnamed_batch_ = true; }

  // Whether that would have changed this run.
  bool could_assume_unnamed_batch() const;

  StateData& state() { return *state_; }

  // A run is these three in turn: before the inputs' sizes are read, after, and after the steps.
  void feed(std::vector<Datum>& inputs, ContextResources& resources);
  void lend(Executor& executor, std::vector<Datum>& inputs);
  void collect(Executor& executor);

  // Makes the last run's results the state's tensors.
  void commit();

  // Undoes the last run, or else marks the state as unusable.
  void roll_back(const Status& failure);

  // Names the tensors that this run began with a size of 0, which may be why it failed.
  std::string describe_empty_starts() const;

 private:
  const Storage& spare_of(size_t index, size_t bytes);
  void grow_in_place(size_t index, Frame& frame, Datum& input);
  void check_unnamed_batch(size_t index, const Tensor& result) const;
  void enlarge(size_t index, int64_t capacity);

  std::shared_ptr<StateData> state_;
  StateData::Claim claim_;
  ContextResources* resources_ = nullptr;

  std::vector<size_t> started_;  // The entries that this run gave their first zeros.
  std::vector<Tensor> results_;  // One for each entry, once a run has been queued whole.
  bool assumes_unnamed_batch_ = false;
  bool has_empty_feed_ = false;
  bool has_unchecked_runs_ = false;  // They were committed before anybody waited for them.
};

}  // namespace mini_infer
