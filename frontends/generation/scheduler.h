// Lets many threads share one running batch. There is no thread of its own: a reader that finds
// no token waiting takes a turn for all, unless another is taking one.
#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <deque>
#include <list>

#include "frontends/generation/batch.h"
#include "host/core/fork_safe_mutex.h"

namespace mini_infer::generation {

struct Job {
  Sequence sequence;  // Only the thread that has the turn touches it.

  std::deque<int64_t> unread_tokens;
  int64_t reused_tokens = 0;
  std::optional<FinishReason> finish;
  Status failure;
  bool is_closed = false;
};

class Scheduler {
 public:
  explicit Scheduler(RunningBatch batch) : batch_(std::move(batch)) {}

  void submit(const std::shared_ptr<Job>& job);
  std::optional<int64_t> next(Job& job, const Cancellation& is_cancelled);
  void close(Job& job);

  std::optional<FinishReason> finish_reason(const Job& job);
  int64_t reused_tokens(const Job& job);

 private:
  using Lock = std::unique_lock<ForkSafeMutex>;

  void take_turn(Lock& lock, const Cancellation& is_cancelled);
  void wait_for_turn(Lock& lock, const Cancellation& is_cancelled);
  void update_members();
  void publish(const RunningBatch::Outcome& outcome);

  RunningBatch batch_;

  ForkSafeMutex mutex_;  // For the members below, and for all of a job but its sequence.
  std::condition_variable_any turn_ended_;
  std::optional<pid_t> process_with_turn_;
  std::list<std::shared_ptr<Job>> waiting_;
  std::list<std::shared_ptr<Job>> running_;
};

}  // namespace mini_infer::generation
