#include "host/backends/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <map>
#include <mutex>

namespace mini_infer {
namespace {

// Longer than the serial parts of a run, and than the gap between back-to-back runs.
constexpr std::chrono::microseconds kSpinTime{1000};

// After so many pauses, a waiting thread lets others have its core.
constexpr int kSpinsPerYield = 256;

void relax(int spin) {
  if (spin % kSpinsPerYield == 0) {
    std::this_thread::yield();
  }
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

}  // namespace

int available_cores() {
  cpu_set_t allowed;
  int cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                  ? CPU_COUNT(&allowed)
                  : static_cast<int>(std::thread::hardware_concurrency());

  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = static_cast<int>(std::min<int64_t>(cores, (quota + period - 1) / period));
  }
  return std::max(cores, 1);
}

std::shared_ptr<ThreadPool> ThreadPool::shared(int size) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<ThreadPool>> pools;

  const std::scoped_lock lock(mutex);
  std::shared_ptr<ThreadPool> pool = pools[size].lock();
  if (!pool) {
    pool = std::make_shared<ThreadPool>(size);
    pools[size] = pool;
  }
  return pool;
}

ThreadPool::ThreadPool(int size) : shares_(size) {
  try {
    for (int worker = 1; worker < size; ++worker) {
      workers_.emplace_back([this, worker] { serve(worker); });
    }
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() {
  stop();
}

void ThreadPool::stop() {
  stopping_ = true;
  ++job_;
  job_.notify_all();
  for (std::thread& worker : workers_) {
    worker.join();
  }
}

void ThreadPool::run(int64_t task_count, Task task, void* user) {
  if (task_count <= 1 || workers_.empty() || busy_.exchange(true, std::memory_order_acquire)) {
    for (int64_t index = 0; index < task_count; ++index) {
      task(user, index, 0);
    }
    return;
  }

  const auto start_of = [&](int worker) { return (task_count * worker + size() - 1) / size(); };
  for (int worker = 0; worker < size(); ++worker) {
    shares_[worker].next.store(start_of(worker), std::memory_order_relaxed);
    shares_[worker].end = start_of(worker + 1);
  }
  task_ = task;
  user_ = user;
  open_.store(true, std::memory_order_release);
  ++job_;
  job_.notify_all();

  work(0);

  open_ = false;
  for (int spin = 1; joined_ > 0; ++spin) {
    relax(spin);
  }
  busy_.store(false, std::memory_order_release);
}

void ThreadPool::serve(int worker) {
  for (uint32_t job = await_job(0); !stopping_; job = await_job(job)) {
    ++joined_;
    if (open_) {
      work(worker);
    }
    --joined_;
  }
}

uint32_t ThreadPool::await_job(uint32_t last_job) {
  const auto bedtime = std::chrono::steady_clock::now() + kSpinTime;

  for (int spin = 1;; ++spin) {
    if (const uint32_t job = job_; job != last_job) {
      return job;
    }
    relax(spin);
    if (spin % kSpinsPerYield == 0 && std::chrono::steady_clock::now() > bedtime) {
      job_.wait(last_job);
    }
  }
}

void ThreadPool::work(int worker) {
  for (int offset = 0; offset < size(); ++offset) {
    Share& share = shares_[(worker + offset) % size()];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
      if (index < share.end) {
        task_(user_, index, worker);
      }
    }
  }
}

}  // namespace mini_infer
