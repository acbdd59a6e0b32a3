#include "frontends/python/unlocked.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>

namespace mini_infer::python {
namespace {

std::atomic<int> threads_in_engine = 0;
std::atomic<bool> exiting = false;

void wait_for_threads() {
  exiting = true;
  while (threads_in_engine > 0) {
    usleep(1000);
  }
}

}  // namespace

void Unlocked::guard_exit() {
  Py_AtExit(wait_for_threads);
  pthread_atfork(nullptr, nullptr, [] { threads_in_engine = 0; });
}

bool Unlocked::is_exiting() {
  return exiting;
}

Unlocked::Unlocked() {
  ++threads_in_engine;
  state_ = PyEval_SaveThread();
}

Unlocked::~Unlocked() {
  --threads_in_engine;
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // At shutdown Python ends a daemon thread here by unwinding it, which would abort the process.
    while (true) {
      pause();
    }
  }
}

}  // namespace mini_infer::python
