#include "host/core/fork_safe_mutex.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace mini_infer {
namespace {

// Forks are rare, so both sides poll: there is then no queue of waiters for a child to inherit.
constexpr std::chrono::microseconds kPollTime{50};

std::atomic<int> forks_waiting = 0;
std::atomic<int> threads_with_locks = 0;
thread_local int locks_of_this_thread = 0;

// A pack may fork in its entry point, which runs under a lock.
int own_count() {
  return locks_of_this_thread > 0 ? 1 : 0;
}

void before_fork() {
  ++forks_waiting;
  while (own_count() == 0 && threads_with_locks > 0) {
    std::this_thread::sleep_for(kPollTime);
  }
}

void after_fork_in_parent() {
  --forks_waiting;
}

void after_fork_in_child() {
  forks_waiting = 0;
  threads_with_locks = own_count();
}

[[maybe_unused]] const int fork_handlers =
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

// A waiting fork goes first, or busy threads could keep it waiting for ever.
void join_threads_with_locks() {
  for (++threads_with_locks; forks_waiting > 0; ++threads_with_locks) {
    --threads_with_locks;
    while (forks_waiting > 0) {
      std::this_thread::sleep_for(kPollTime);
    }
  }
}

}  // namespace

void ForkSafeMutex::lock() {
  if (locks_of_this_thread++ == 0) {
    join_threads_with_locks();
  }
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  if (--locks_of_this_thread == 0) {
    --threads_with_locks;
  }
}

}  // namespace mini_infer
