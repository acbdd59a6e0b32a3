#include "frontends/python/unlocked.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <stdexcept>
#include <utility>

namespace mini_infer::python {
namespace {

std::atomic<int> threads_in_engine = 0;
std::atomic<bool> exiting = false;

// Set while this thread is in the engine, without the GIL.
thread_local PyThreadState* unlocked_state = nullptr;

// At shutdown Python ends a daemon thread by unwinding it, which would abort the process.
template <class Body>
auto or_sleep_for_ever(const Body& body) noexcept {
  try {
    return body();
  } catch (...) {
    while (true) {
      pause();
    }
  }
}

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
  outer_state_ = std::exchange(unlocked_state, state_);
}

Unlocked::~Unlocked() {
  unlocked_state = outer_state_;
  --threads_in_engine;
  or_sleep_for_ever([&] { PyEval_RestoreThread(state_); });
}

// The exit does not wait for a thread in Python's code, since that may never come back.
Relocked::Relocked() : state_(std::exchange(unlocked_state, nullptr)) {
  if (state_ != nullptr) {
    --threads_in_engine;
    or_sleep_for_ever([&] { PyEval_RestoreThread(state_); });
  } else if (Py_IsInitialized() != 0) {
    other_state_ = or_sleep_for_ever(PyGILState_Ensure);
  } else {
    throw std::runtime_error("Python is shutting down");
  }
}

Relocked::~Relocked() {
  if (state_ != nullptr) {
    ++threads_in_engine;
    unlocked_state = PyEval_SaveThread();
  } else {
    PyGILState_Release(other_state_);
  }
}

PyObject* call_until_exit(PyObject* function, PyObject* const* arguments, size_t count) {
  return or_sleep_for_ever(
      [&] { return PyObject_Vectorcall(function, arguments, count, nullptr); });
}

}  // namespace mini_infer::python
