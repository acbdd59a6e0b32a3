// The threads that every pack shares.
#pragma once

#include <cstdint>
#include <memory>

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

  int size() const { return size_; }

  // Runs every task and waits. Callers whose jobs overlap divide the workers evenly.
  void run(int64_t task_count, Task task, void* user);

  template <class Body>
  void for_each(int64_t task_count, Body body) {
    run(
        task_count, [](void* user, int64_t index, int32_t) { (*static_cast<Body*>(user))(index); },
        &body);
  }

 private:
  class Crew;

  explicit ThreadPool(int size);

  // A child process has none of its parent's threads, so it starts its own at its first job.
  static void forget_workers_after_fork();
  static const int fork_handler_;

  int size_;
  std::unique_ptr<Crew> crew_;
};

}  // namespace mini_infer
