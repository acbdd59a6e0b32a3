// The threads that every pack shares.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

namespace mini_infer {

// The cores that this process may use, by its affinity and its container's quota.
int available_cores();

// Workers spin between the jobs of a run, which come microseconds apart, and then go to sleep.
class ThreadPool {
 public:
  using Task = void (*)(void* user, int64_t index, int32_t worker);

  // Plans that ask for the same size share one pool. The thread that calls run() counts as one.
  static std::shared_ptr<ThreadPool> shared(int size);

  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  // Runs every task and waits. While the pool has another caller's job, this one works alone.
  void run(int64_t task_count, Task task, void* user);

  template <class Body>
  void for_each(int64_t task_count, Body body) {
    run(
        task_count, [](void* user, int64_t index, int32_t) { (*static_cast<Body*>(user))(index); },
        &body);
  }

 private:
  static constexpr size_t kCacheLine = 64;

  // Neighbouring tasks, so that a thread meets the same data in one step after another.
  struct alignas(kCacheLine) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  explicit ThreadPool(int size);

  // A child process has none of its parent's threads, so it starts its own at its first job.
  static void forget_workers_after_fork();
  static const int fork_handler_;

  void start();
  void announce_job();
  void serve(int worker);
  uint32_t await_job(uint32_t last_job);
  void work(int worker);

  std::vector<Share> shares_;
  std::vector<pthread_t> workers_;

  // A worker may join a job only while it is open, so the caller never waits for a late one.
  alignas(kCacheLine) std::atomic<uint32_t> job_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<int> started_ = 0;
  std::atomic<bool> open_ = false;
  std::atomic<bool> stopping_ = false;
  Task task_ = nullptr;
  void* user_ = nullptr;

  alignas(kCacheLine) std::atomic<int> joined_ = 0;
  alignas(kCacheLine) std::atomic<bool> busy_ = false;
};

}  // namespace mini_infer
