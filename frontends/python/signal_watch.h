#pragma once

#include <nanobind/nanobind.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <optional>

namespace mini_infer::python {

namespace nb = nanobind;

// Lets Python's signal handlers run now and then, so that Ctrl-C ends a long run.
class SignalWatch {
 public:
  bool was_interrupted() {
    if (!raised_ && Clock::now() >= next_look_) {
      next_look_ = Clock::now() + kInterval;
      run_handlers();
    }
    return raised_.has_value();
  }

  void rethrow() {
    if (raised_) {
      throw std::move(*raised_);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr std::chrono::milliseconds kInterval{100};

  // They run only on the main thread, so no other waits for the GIL.
  void run_handlers() {
    if (syscall(SYS_gettid) == getpid()) {
      const nb::gil_scoped_acquire gil;
      if (PyErr_CheckSignals() != 0) {
        raised_.emplace();
      }
    }
  }

  Clock::time_point next_look_ = Clock::now() + kInterval;
  std::optional<nb::python_error> raised_;
};

}  // namespace mini_infer::python
