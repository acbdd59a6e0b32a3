#include "host/core/fork_safe_mutex.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace mini_infer {
namespace {

// Forks are rare, so both sides poll: there is then no queue of waiters for a child to inherit.
constexpr std::chrono::microseconds kPollTime{50};

// Counts the threads that hold locks of one kind, and keeps others out while a fork waits.
template <class Mutex>
class Gate {
 public:
  // A waiting fork goes first, or busy threads could keep it waiting for ever.
  static void enter() {
    if (locks_of_this_thread_++ > 0) {
      return;
    }
    for (++threads_with_locks_; forks_waiting_ > 0; ++threads_with_locks_) {
      --threads_with_locks_;
      while (forks_waiting_ > 0) {
        std::this_thread::sleep_for(kPollTime);
      }
    }
  }

  static void leave() {
    if (--locks_of_this_thread_ == 0) {
      --threads_with_locks_;
    }
  }

  static void close() {
    ++forks_waiting_;
    while (own_count() == 0 && threads_with_locks_ > 0) {
      std::this_thread::sleep_for(kPollTime);
    }
  }

  static void open() { --forks_waiting_; }

  static void reset_in_child() {
    forks_waiting_ = 0;
    threads_with_locks_ = own_count();
  }

 private:
  // A pack may fork in its entry point, which runs under a lock.
  static int own_count() { return locks_of_this_thread_ > 0 ? 1 : 0; }

  static inline std::atomic<int> forks_waiting_ = 0;
  static inline std::atomic<int> threads_with_locks_ = 0;
  static inline thread_local int locks_of_this_thread_ = 0;
};

using ForkGate = Gate<ForkSafeMutex>;
using PlanningGate = Gate<PlanningMutex>;

void reset_gates_in_child() {
  ForkGate::reset_in_child();
  PlanningGate::reset_in_child();
}

[[maybe_unused]] const int fork_handlers =
    pthread_atfork(ForkGate::close, ForkGate::open, reset_gates_in_child);

}  // namespace

void ForkSafeMutex::lock() {
  ForkGate::enter();
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  ForkGate::leave();
}

void PlanningMutex::hold_back() {
  PlanningGate::close();
}

void PlanningMutex::let_through() {
  PlanningGate::open();
}

void PlanningMutex::lock() {
  PlanningGate::enter();
  mutex_.lock();
}

void PlanningMutex::unlock() {
  mutex_.unlock();
  PlanningGate::leave();
}

}  // namespace mini_infer
