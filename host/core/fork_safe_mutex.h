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

}  // namespace mini_infer
