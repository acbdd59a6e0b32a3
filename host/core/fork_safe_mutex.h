// A child process has only the thread that forked. A lock that another thread held at that moment
// would stay locked for ever, around data that was half changed.
#pragma once

#include <mutex>

namespace mini_infer {

// A mutex that no other thread holds when the process forks: fork() waits until all are free.
// While holding one, never wait for a thread that does not, and never for Python's GIL.
// A thread may lock it again.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::recursive_mutex mutex_;
};

// The same for a mutex that is held while a plan is made, when a pack may wait for Python's GIL.
// Python forks with the GIL held. So it first lets go of that, and holds back whoever would lock
// one of these, which no thread that has the GIL may do.
class PlanningMutex {
 public:
  // Waits until no other thread holds one. A child process starts as if let_through had been
  // called.
  static void hold_back();
  static void let_through();

  void lock();
  void unlock();

 private:
  ForkSafeMutex mutex_;
};

}  // namespace mini_infer
