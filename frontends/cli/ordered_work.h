// Jobs that run on several threads, and whose results are taken in the order of their submission.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace mini_infer::cli {

// Only one thread submits and takes. Jobs that have not started when it is destroyed never do.
template <class Outcome>
class OrderedWork {
 public:
  explicit OrderedWork(size_t threads) {
    for (size_t worker = 0; worker < threads; ++worker) {
      workers_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
    }
  }

  void submit(std::function<Outcome()> job) {
    const std::scoped_lock lock(mutex_);
    outcomes_.push_back(jobs_.emplace_back(std::move(job)).get_future());
    arrival_.notify_one();
  }

  size_t pending() const { return outcomes_.size(); }

  // Waits for the oldest job, and throws what that threw.
  Outcome take() {
    std::future<Outcome> oldest = std::move(outcomes_.front());
    outcomes_.pop_front();
    return oldest.get();
  }

 private:
  using Job = std::packaged_task<Outcome()>;

  void serve(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (arrival_.wait(lock, stop, [&] { return !jobs_.empty(); }) && !stop.stop_requested()) {
      Job job = std::move(jobs_.front());
      jobs_.pop_front();

      lock.unlock();
      job();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any arrival_;
  std::deque<Job> jobs_;
  std::deque<std::future<Outcome>> outcomes_;
  std::vector<std::jthread> workers_;
};

}  // namespace mini_infer::cli
