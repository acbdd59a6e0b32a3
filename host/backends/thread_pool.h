// The threads that every pack shares.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

namespace mini_infer {

// The cores that this process may use, by its affinity and its container's quota.
int available_cores();

// Workers spin between the jobs of a run, which come microseconds apart, and then go to sleep.
class ThreadPool {
 public:
  using Task = void (*)(void* user, int64_t index, int32_t worker);

  // Plans that ask for the same size share one pool.
  static std::shared_ptr<ThreadPool> shared(int size);

  // The thread that calls run() counts as one.
  explicit ThreadPool(int size);
  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  // Runs every task and waits. While the pool has another caller's job, this one works alone.
  void run(int64_t task_count, Task task, void* user);

 private:
  static constexpr size_t kCacheLine = 64;

  // Neighbouring tasks, so that a thread meets the same data in one step after another.
  struct alignas(kCacheLine) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void stop();
  void serve(int worker);
  uint32_t await_job(uint32_t last_job);
  void work(int worker);

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;

  // A worker may join a job only while it is open, so the caller never waits for a late one.
  alignas(kCacheLine) std::atomic<uint32_t> job_ = 0;
  std::atomic<bool> open_ = false;
  std::atomic<bool> stopping_ = false;
  Task task_ = nullptr;
  void* user_ = nullptr;

  alignas(kCacheLine) std::atomic<int> joined_ = 0;
  alignas(kCacheLine) std::atomic<bool> busy_ = false;
};

}  // namespace mini_infer
