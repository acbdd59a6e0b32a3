#include "mini_infer/batcher.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include "frontends/session/joiner.h"
#include "host/core/error.h"

namespace mini_infer {

struct Batcher::Work {
  Request request;
  std::optional<BatchPart> part;  // Nothing if it cannot share a run.
  std::atomic<bool> is_cancelled = false;
  std::promise<Result<std::vector<Datum>>> promise;
  std::shared_future<Result<std::vector<Datum>>> outputs = promise.get_future();

  bool can_join(const Work& other) const {
    return part && other.part && part->other_sizes == other.part->other_sizes &&
           request.outputs == other.request.outputs;
  }

  void finish(Result<std::vector<Datum>> result) {
    const std::function<void()> on_done = std::move(request.on_done);
    request = {};
    part.reset();

    promise.set_value(std::move(result));
    if (on_done) {
      on_done();
    }
  }
};

class Batcher::Impl {
 public:
  Impl(const Session& session, BatchRules rules, Limits limits)
      : session_(session),
        joiner_(session.plan(), rules.mask),
        limits_(limits),
        rules_(std::move(rules)) {
    rules_.joins_rows &= joiner_.obstacle().empty();
    for (size_t count = session.replicas().size(); count > 0; --count) {
      workers_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
    }
  }

  ~Impl() {
    std::ranges::for_each(workers_, &std::jthread::request_stop);
    workers_.clear();
    finish_as_cancelled({queue_.begin(), queue_.end()});
  }

  bool submit(const std::shared_ptr<Work>& work) {
    std::unique_lock lock(mutex_);
    if (rules_.joins_rows) {
      work->part = joiner_.part_of(work->request.inputs);
    }

    // Otherwise they would hold their places and their memory for as long as a run takes.
    const Group cancelled = take_cancelled();
    const bool has_room = queue_.size() < limits_.waiting;
    if (has_room) {
      queue_.push_back(work);
    }
    lock.unlock();

    arrival_.notify_one();
    finish_as_cancelled(cancelled);
    return has_room;
  }

  BatchRules rules() const {
    const std::scoped_lock lock(mutex_);
    return rules_;
  }

  Counts counts() const {
    const std::scoped_lock lock(mutex_);
    return {queue_.size(), requests_, runs_};
  }

 private:
  using Group = std::vector<std::shared_ptr<Work>>;
  using Shares = std::vector<std::vector<Datum>>;

  static void finish_as_cancelled(const Group& group) {
    for (const auto& work : group) {
      work->finish(Status(StatusCode::kCancelled, "the request was cancelled"));
    }
  }

  Group take_cancelled() {
    Group cancelled;
    std::erase_if(queue_, [&](const auto& work) {
      const bool is_cancelled = work->is_cancelled;
      if (is_cancelled) {
        cancelled.push_back(work);
      }
      return is_cancelled;
    });
    return cancelled;
  }

  // The oldest request, and those that suit it best.
  Group choose_group() const {
    // A request that joins from far back delays all that it passes. So the search ends where the
    // positions seen make the cost of a run small.
    constexpr size_t kMostCandidates = 256;
    const int64_t enough_positions = 80 * rules_.cost_of_a_run;

    const Work& oldest = *queue_.front();
    if (!oldest.part) {
      return {queue_.front()};
    }

    Group candidates;
    std::vector<BatchRules::Size> sizes;
    int64_t positions = 0;
    for (const auto& work : queue_) {
      if (candidates.size() == kMostCandidates || positions >= enough_positions) {
        break;
      }
      if (work->can_join(oldest)) {
        candidates.push_back(work);
        sizes.push_back({work->part->rows, work->part->length});
        positions += work->part->rows * work->part->length;
      }
    }

    const auto runs = rules_.group(sizes, limits_.rows);
    const auto has_the_oldest = [](const auto& run) { return std::ranges::count(run, 0) > 0; };
    Group group;
    for (const size_t index : *std::ranges::find_if(runs, has_the_oldest)) {
      group.push_back(candidates[index]);
    }
    return group;
  }

  Group take_group() {
    Group group = choose_group();
    std::erase_if(queue_, [&](const auto& work) { return std::ranges::count(group, work) > 0; });
    requests_ += group.size();
    ++runs_;
    return group;
  }

  void serve(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (arrival_.wait(lock, stop, [&] { return !queue_.empty(); }) && !stop.stop_requested()) {
      const Group cancelled = take_cancelled();
      const Group group = queue_.empty() ? Group() : take_group();

      lock.unlock();
      finish_as_cancelled(cancelled);
      run(group, stop);
      lock.lock();
    }
  }

  // If a shared run fails, each half tries again, until the request to blame is alone.
  void run(std::span<const std::shared_ptr<Work>> group, const std::stop_token& stop) {
    if (group.size() <= 1) {
      for (const auto& work : group) {
        work->finish(run_alone(*work, stop));
      }
      return;
    }

    Result<Shares> result = capture([&] { return run_together(group, stop); });
    if (!result.ok()) {
      run(group.first(group.size() / 2), stop);
      run(group.subspan(group.size() / 2), stop);
      return;
    }

    Shares shares = std::move(result).value();
    for (size_t index = 0; index < group.size(); ++index) {
      group[index]->finish(std::move(shares[index]));
    }
  }

  Result<std::vector<Datum>> run_alone(const Work& work, const std::stop_token& stop) const {
    return capture([&] {
      const auto is_cancelled = [&] { return work.is_cancelled || stop.stop_requested(); };
      return session_
          .run({.inputs = work.request.inputs,
                .outputs = work.request.outputs,
                .is_cancelled = is_cancelled})
          .value()
          .outputs;
    });
  }

  Shares run_together(std::span<const std::shared_ptr<Work>> group, const std::stop_token& stop) {
    const BatchRules present = rules();
    if (!present.joins_rows) {
      refuse("{}", present.reason);
    }

    std::vector<const BatchPart*> parts;
    for (const auto& work : group) {
      parts.push_back(&*work->part);
    }
    const auto is_cancelled = [&] {
      return stop.stop_requested() ||
             std::ranges::all_of(group, [](const auto& work) { return work->is_cancelled.load(); });
    };

    const std::vector<std::string>& names = group.front()->request.outputs;
    const Session::Request request{
        .inputs = joiner_.join(parts), .outputs = names, .is_cancelled = is_cancelled};
    Shares shares = joiner_.split(session_.run(request).value().outputs, names, parts);

    // The rules come from made-up rows. Real ones are checked too, ever more rarely.
    if (std::has_single_bit(++shared_runs_)) {
      check_against_a_lone_run(*group.front(), shares.front(), present.tolerance, stop);
    }
    return shares;
  }

  void check_against_a_lone_run(const Work& work, const std::vector<Datum>& shared,
                                double tolerance, const std::stop_token& stop) {
    if (are_close(run_alone(work, stop).value(), shared, tolerance)) {
      return;
    }

    constexpr const char* kReason = "a request got another answer in a shared run than alone";
    log(LogLevel::kWarning, fmt::format("{}, so each now runs by itself", kReason));
    const std::scoped_lock lock(mutex_);
    rules_ = {.reason = kReason};
    refuse(kReason);
  }

  const Session& session_;
  const Joiner joiner_;
  const Limits limits_;
  std::atomic<size_t> shared_runs_ = 0;

  mutable std::mutex mutex_;  // For what follows.
  std::condition_variable_any arrival_;
  BatchRules rules_;
  std::deque<std::shared_ptr<Work>> queue_;
  size_t requests_ = 0;
  size_t runs_ = 0;

  std::vector<std::jthread> workers_;
};

bool Batcher::Job::wait_for(std::chrono::milliseconds time) const {
  return work_->outputs.wait_for(time) == std::future_status::ready;
}

Result<std::vector<Datum>> Batcher::Job::outputs() const {
  return work_->outputs.get();
}

void Batcher::Job::cancel() const {
  work_->is_cancelled = true;
}

Batcher::Batcher(const Session& session, BatchRules rules, Limits limits)
    : impl_(std::make_unique<Impl>(session, std::move(rules), limits)) {}

Batcher::~Batcher() = default;

std::optional<Batcher::Job> Batcher::submit(Request request) {
  const auto work = std::make_shared<Work>();
  work->request = std::move(request);
  return impl_->submit(work) ? std::optional(Job(work)) : std::nullopt;
}

BatchRules Batcher::rules() const {
  return impl_->rules();
}

Batcher::Counts Batcher::counts() const {
  return impl_->counts();
}

}  // namespace mini_infer
