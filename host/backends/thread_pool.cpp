#include "host/backends/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <map>
#include <optional>
#include <thread>
#include <vector>

#include "host/core/cgroup.h"
#include "host/core/fork_safe_mutex.h"

namespace mini_infer {
namespace {

// Longer than the serial parts of a run, and than the gap between back-to-back runs.
constexpr std::chrono::microseconds kSpinTime{1000};

// After so many pauses, a waiting thread lets others have its core.
constexpr int kSpinsPerYield = 256;

// A worker whose core a caller needs looks again after this long.
constexpr std::chrono::microseconds kNapTime{300};

#if defined(__aarch64__)
constexpr size_t kCacheLine = 128;  // as on Apple's cores
#else
constexpr size_t kCacheLine = 64;
#endif

// The news that workers wait for is one word: a bit for each open job, under a count of all jobs.
constexpr int kMaxJobs = 20;
constexpr uint32_t kOneMoreJob = 1U << kMaxJobs;
constexpr uint32_t kOpenJobs = kOneMoreJob - 1;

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
#elif defined(__aarch64__)
  asm volatile("isb");  // Most cores take `yield` for no instruction at all.
#endif
}

// The index of the lowest bit that is set, after `skipped` others.
int nth_bit(uint32_t bits, int skipped) {
  for (; skipped > 0; --skipped) {
    bits &= bits - 1;
  }
  return std::countr_zero(bits);
}

}  // namespace

// One caller's tasks. Each worker has a share of neighbouring ones, so that it meets the same data
// in one step after another.
class PoolJob {
 public:
  explicit PoolJob(int workers) : shares_(workers) {}

  void prepare(int64_t task_count, ThreadPool::Task task, void* user) {
    const int64_t workers = std::ssize(shares_);
    const auto start_of = [&](int64_t worker) {
      return (task_count * worker + workers - 1) / workers;
    };
    for (int64_t worker = 0; worker < workers; ++worker) {
      Share& share = shares_[worker];
      share.next.store(start_of(worker), std::memory_order_relaxed);
      share.end = start_of(worker + 1);
      share.task = task;
      share.user = user;
    }
  }

  // The worker's own share, and then the others'.
  template <class Condition>
  void work_while(int worker, Condition may_go_on) {
    for (size_t offset = 0; offset < shares_.size(); ++offset) {
      Share& share = shares_[(worker + offset) % shares_.size()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        if (!may_go_on()) {
          return;
        }
        const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
        if (index < share.end) {
          share.task(share.user, index, worker);
        }
      }
    }
  }

 private:
  // All that a worker needs in order to start lies in one cache line.
  struct alignas(kCacheLine) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
    ThreadPool::Task task = nullptr;
    void* user = nullptr;
  };

  std::vector<Share> shares_;
};

// The workers, and the jobs that they may join. Every caller is worker 0 of its own job.
class ThreadPool::Crew {
 public:
  // With room for every worker, the list is whole at any moment at which a fork may copy it.
  explicit Crew(int size) : size_(size), seats_(size) {
    threads_.reserve(size);
    for (int index = 0; index < std::min(size, kMaxJobs); ++index) {
      jobs_.emplace_back(size);
    }
  }

  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  ~Crew() {
    stopping_ = true;
    announce(0);
    for (const pthread_t thread : threads_) {
      pthread_join(thread, nullptr);
    }
  }

  // Returns false, and does nothing, if there is no room for another job.
  bool run(int64_t task_count, Task task, void* user) {
    const std::optional<int> index = claim_job();
    if (!index) {
      return false;
    }
    if (!has_started_ && !has_started_.exchange(true)) {
      start();
    }

    const uint32_t bit = 1U << *index;
    jobs_[*index].prepare(task_count, task, user);
    announce(bit);
    jobs_[*index].work_while(0, [] { return true; });

    // A worker may join a job only while it is open, so the caller never waits for a late one.
    news_ -= bit;
    for (int spin = 1; is_anyone_at(*index); ++spin) {
      relax(spin);
    }
    claimed_.fetch_and(~bit, std::memory_order_release);
    return true;
  }

  void forget_workers() {
    threads_.clear();
    has_started_ = false;
    started_ = sleepers_ = 0;
    news_ = claimed_ = 0;
    for (Seat& seat : seats_) {
      seat.job = kNoJob;
    }
  }

 private:
  static constexpr int kNoJob = -1;

  // Each worker says on a cache line of its own where it is, since all would queue for a counter.
  struct alignas(kCacheLine) Seat {
    std::atomic<int> job = kNoJob;
  };

  std::optional<int> claim_job() {
    for (uint32_t claimed = claimed_; std::countr_one(claimed) < std::ssize(jobs_);) {
      const int index = std::countr_one(claimed);
      if (claimed_.compare_exchange_weak(claimed, claimed | 1U << index)) {
        return index;
      }
    }
    return std::nullopt;
  }

  // Where the system gives fewer threads, the others take over the shares that are left.
  void start() {
    const auto serve_crew = [](void* crew) -> void* {
      static_cast<Crew*>(crew)->serve(++static_cast<Crew*>(crew)->started_);
      return nullptr;
    };

    pthread_t thread{};
    while (std::ssize(threads_) + 1 < size_ &&
           pthread_create(&thread, nullptr, serve_crew, this) == 0) {
      threads_.push_back(thread);
    }
  }

  void announce(uint32_t bit) {
    news_ += kOneMoreJob + bit;
    if (sleepers_ > 0) {
      futex(news_, FUTEX_WAKE_PRIVATE, INT32_MAX);
    }
  }

  // Without a branch, the cache lines all travel at once.
  bool is_anyone_at(int job) const {
    return std::ranges::count_if(seats_, [=](const Seat& seat) { return seat.job == job; }) > 0;
  }

  // A worker goes first to the job that its number gives it, and starts over whenever there is
  // news.
  void serve(int worker) {
    for (uint32_t news = news_; !stopping_; news = await_news(news)) {
      const uint32_t open = news & kOpenJobs;
      const int callers = std::popcount(open);
      if (worker + callers > size_) {
        make_room(worker);
        continue;
      }
      for (int turn = 0; turn < callers && news_ == news; ++turn) {
        help(worker, nth_bit(open, (worker + turn) % callers), news);
      }
    }
  }

  // Callers are between two jobs now and then, so it takes a few looks to know that one has left.
  void make_room(int worker) const {
    constexpr int kLooks = 4;
    for (int calm = 0; calm < kLooks;) {
      std::this_thread::sleep_for(kNapTime);
      calm = worker + std::popcount(claimed_.load()) > size_ ? 0 : calm + 1;
    }
  }

  void help(int worker, int job, uint32_t news) {
    seats_[worker].job = job;
    if (news_ == news) {
      jobs_[job].work_while(worker, [&] { return news_.load(std::memory_order_relaxed) == news; });
    }
    seats_[worker].job.store(kNoJob, std::memory_order_release);
  }

  uint32_t await_news(uint32_t old) {
    const auto bedtime = std::chrono::steady_clock::now() + kSpinTime;

    for (int spin = 1;; ++spin) {
      if (const uint32_t news = news_; news != old) {
        return news;
      }
      relax(spin);
      if (spin % kSpinsPerYield == 0 && std::chrono::steady_clock::now() > bedtime) {
        ++sleepers_;
        futex(news_, FUTEX_WAIT_PRIVATE, old);
        --sleepers_;
      }
    }
  }

  int size_;
  std::vector<PoolJob> jobs_;
  std::vector<Seat> seats_;
  std::vector<pthread_t> threads_;
  std::atomic<bool> has_started_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> started_ = 0;
  std::atomic<int> sleepers_ = 0;

  alignas(kCacheLine) std::atomic<uint32_t> news_ = 0;
  alignas(kCacheLine) std::atomic<uint32_t> claimed_ = 0;  // a bit for each job that has a caller
};

int available_cores() {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::thread::hardware_concurrency());
  return static_cast<int>(
      std::max<int64_t>(std::min<int64_t>(cores, cgroup_cores().value_or(cores)), 1));
}

const int ThreadPool::fork_handler_ = pthread_atfork(nullptr, nullptr, forget_workers_after_fork);

ThreadPool::ThreadPool(int size) : size_(size), crew_(std::make_unique<Crew>(size)) {}

ThreadPool::~ThreadPool() = default;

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
      pool->crew_->forget_workers();
    }
  }
}

void ThreadPool::run(int64_t task_count, Task task, void* user) {
  if (task_count <= 1 || size_ == 1 || !crew_->run(task_count, task, user)) {
    for (int64_t index = 0; index < task_count; ++index) {
      task(user, index, 0);
    }
  }
}

}  // namespace mini_infer
