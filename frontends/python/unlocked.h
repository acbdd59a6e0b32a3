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
};

}  // namespace mini_infer::python
