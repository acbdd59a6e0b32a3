#include "host/backends/thread_pool.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <thread>

#include "host/core/cgroup.h"
#include "host/core/fork_safe_mutex.h"

namespace mini_infer {
namespace {

// Longer than the serial parts of a run, and than the gap between back-to-back runs.
constexpr std::chrono::microseconds kSpinTime{1000};

// After so many pauses, a waiting thread lets others have its core.
constexpr int kSpinsPerYield = 256;

ForkSafeMutex pools_mutex;
std::map<int, std::weak_ptr<ThreadPool>> pools;

// std::atomic's own wait keeps a table for the whole process, which a fork would leave stale.
void futex(std::atomic<uint32_t>& word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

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
  const int cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::thread::hardware_concurrency());
  return static_cast<int>(
      std::max<int64_t>(std::min<int64_t>(cores, cgroup_cores().value_or(cores)), 1));
}

const int ThreadPool::fork_handler_ = pthread_atfork(nullptr, nullptr, forget_workers_after_fork);

// With room for every worker, the list is whole at any moment at which a fork may copy it.
ThreadPool::ThreadPool(int size) : shares_(size) {
  workers_.reserve(size);
}

std::shared_ptr<ThreadPool> ThreadPool::shared(int size) {
  const std::scoped_lock lock(pools_mutex);
  std::shared_ptr<ThreadPool> pool = pools[size].lock();
  if (!pool) {
    pool.reset(new ThreadPool(size));
    pools[size] = pool;
  }
  return pool;
}

void ThreadPool::forget_workers_after_fork() {
  for (const auto& [size, entry] : pools) {
    if (const std::shared_ptr<ThreadPool> pool = entry.lock()) {
      pool->workers_.clear();
      pool->started_ = pool->sleepers_ = pool->joined_ = 0;
      pool->open_ = pool->busy_ = false;
    }
  }
}

// Where the system gives fewer threads, the others take over the shares that are left.
void ThreadPool::start() {
  const auto serve_pool = [](void* pool) -> void* {
    static_cast<ThreadPool*>(pool)->serve(++static_cast<ThreadPool*>(pool)->started_);
    return nullptr;
  };

  pthread_t thread{};
  while (std::ssize(workers_) + 1 < size() &&
         pthread_create(&thread, nullptr, serve_pool, this) == 0) {
    workers_.push_back(thread);
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  announce_job();
  for (const pthread_t worker : workers_) {
    pthread_join(worker, nullptr);
  }
}

void ThreadPool::announce_job() {
  ++job_;
  if (sleepers_ > 0) {
    futex(job_, FUTEX_WAKE_PRIVATE, INT32_MAX);
  }
}

void ThreadPool::run(int64_t task_count, Task task, void* user) {
  if (task_count <= 1 || size() == 1 || busy_.exchange(true, std::memory_order_acquire)) {
    for (int64_t index = 0; index < task_count; ++index) {
      task(user, index, 0);
    }
    return;
  }
  if (workers_.empty()) {
    start();
  }

  const auto start_of = [&](int worker) { return (task_count * worker + size() - 1) / size(); };
  for (int worker = 0; worker < size(); ++worker) {
    shares_[worker].next.store(start_of(worker), std::memory_order_relaxed);
    shares_[worker].end = start_of(worker + 1);
  }
  task_ = task;
  user_ = user;
  open_.store(true, std::memory_order_release);
  announce_job();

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
      ++sleepers_;
      futex(job_, FUTEX_WAIT_PRIVATE, last_job);
      --sleepers_;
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
