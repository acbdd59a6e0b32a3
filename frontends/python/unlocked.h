// Work in the engine without the GIL, which is safe even while the interpreter shuts down.
#pragma once

#include <Python.h>

namespace mini_infer::python {

class Unlocked {
 public:
  // Makes the process, as it exits, wait for daemon threads to leave the packs' code.
  static void guard_exit();

  // Work that can stop early should, once this is true.
  static bool is_exiting();

  Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  PyThreadState* state_;
  PyThreadState* outer_state_;
};

// The way back into Python, from any thread, for a pack that is written in it.
class Relocked {
 public:
  Relocked();
  Relocked(const Relocked&) = delete;
  Relocked& operator=(const Relocked&) = delete;
  ~Relocked();

 private:
  PyThreadState* state_;  // Null unless the thread came through Unlocked.
  PyGILState_STATE other_state_{};
};

// PyObject_Vectorcall, but safe in a daemon thread while the interpreter shuts down.
PyObject* call_until_exit(PyObject* function, PyObject* const* arguments, size_t count);

}  // namespace mini_infer::python
