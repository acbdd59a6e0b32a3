#include "frontends/generation/scheduler.h"

#include <unistd.h>

#include <algorithm>

#include "host/core/error.h"

namespace mini_infer::generation {

void Scheduler::submit(const std::shared_ptr<Job>& job) {
  const Lock lock(mutex_);
  waiting_.push_back(job);
}

std::optional<int64_t> Scheduler::next(Job& job, const Cancellation& is_cancelled) {
  Lock lock(mutex_);
  while (job.unread_tokens.empty()) {
    if (job.is_closed || job.finish) {
      return std::nullopt;
    }
    job.failure.check();

    if (process_with_turn_) {
      wait_for_turn(lock, is_cancelled);
    } else {
      take_turn(lock, is_cancelled);
    }
  }

  const int64_t token = job.unread_tokens.front();
  job.unread_tokens.pop_front();
  return token;
}

// The job leaves the batch before the next turn.
void Scheduler::close(Job& job) {
  const Lock lock(mutex_);
  job.is_closed = true;
  if (!job.unread_tokens.empty()) {
    job.unread_tokens.clear();
    job.finish.reset();
  }
  waiting_.remove_if([&](const std::shared_ptr<Job>& other) { return other.get() == &job; });
}

std::optional<FinishReason> Scheduler::finish_reason(const Job& job) {
  const Lock lock(mutex_);
  return job.unread_tokens.empty() ? job.finish : std::nullopt;
}

int64_t Scheduler::reused_tokens(const Job& job) {
  const Lock lock(mutex_);
  return job.reused_tokens;
}

void Scheduler::take_turn(Lock& lock, const Cancellation& is_cancelled) {
  update_members();
  process_with_turn_ = getpid();

  lock.unlock();
  const auto outcomes = capture([&] { return batch_.take_turn(is_cancelled); });
  lock.lock();

  process_with_turn_.reset();
  turn_ended_.notify_all();
  for (const RunningBatch::Outcome& outcome : outcomes.value()) {
    publish(outcome);
  }
}

void Scheduler::wait_for_turn(Lock& lock, const Cancellation& is_cancelled) {
  if (process_with_turn_ != getpid()) {
    fail(StatusCode::kRuntime,
         "another thread was generating when this process was forked: open the model again");
  }
  turn_ended_.wait_for(lock, std::chrono::milliseconds(50));

  // It may wait for Python's GIL.
  lock.unlock();
  if (is_cancelled && is_cancelled()) {
    fail(StatusCode::kCancelled, "the run was cancelled");
  }
  lock.lock();
}

void Scheduler::update_members() {
  running_.remove_if([&](const std::shared_ptr<Job>& job) {
    if (job->is_closed) {
      batch_.leave(job->sequence);
    }
    return job->is_closed;
  });

  while (!waiting_.empty() && batch_.has_room()) {
    Job& job = *waiting_.front();
    batch_.join(job.sequence);
    job.reused_tokens = job.sequence.cached;
    running_.splice(running_.end(), waiting_, waiting_.begin());
  }
}

void Scheduler::publish(const RunningBatch::Outcome& outcome) {
  const auto place =
      std::ranges::find(running_, outcome.sequence, [](const auto& job) { return &job->sequence; });
  Job& job = **place;
  if (!job.is_closed) {
    if (outcome.token) {
      job.unread_tokens.push_back(*outcome.token);
    }
    job.finish = outcome.finish;
    job.failure = outcome.failure;
  }

  if (outcome.finish || !outcome.failure.ok()) {
    running_.erase(place);
  }
}

}  // namespace mini_infer::generation
