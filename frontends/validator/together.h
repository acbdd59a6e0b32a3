// Threads that are made to meet. Left to itself, a short task is over before the next thread wakes,
// and a race shows only now and then.
#pragma once

#include <semaphore.h>

#include <atomic>
#include <csignal>
#include <ctime>
#include <deque>
#include <functional>
#include <random>

namespace mini_infer::validator {

enum class Pace {
  kAtOnce,

  // One at a time, each stopped after a few microseconds wherever it is. So they interleave on any
  // number of cores, and under any load.
  kInTurns,
};

class Together {
 public:
  Together(int count, Pace pace);
  Together(const Together&) = delete;
  Together& operator=(const Together&) = delete;
  ~Together();

  // Calls body(index) on each thread, once. The caller's is the first. Rethrows an exception.
  void run(const std::function<void(int)>& body);

  // How often a thread has been stopped for another.
  int turns() const { return turns_; }

 private:
  struct Seat {
    Together* table;
    size_t index;
    sem_t turn;
    timer_t timer;
    std::atomic<bool> has_left;
  };

  static void on_timer(int signal, siginfo_t* info, void* context);

  void take_turns(Seat& seat, const std::function<void(int)>& body);
  bool wake_next(const Seat& seat);
  void start_timer(const Seat& seat);

  Pace pace_;
  std::deque<Seat> seats_;
  std::atomic<int> turns_ = 0;
  std::minstd_rand random_;  // Only the thread whose turn it is draws from it.
};

}  // namespace mini_infer::validator
