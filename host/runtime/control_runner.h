#pragma once

#include "host/runtime/frame.h"

namespace mini_infer {

class ControlRunner {
 public:
  ControlRunner(Frame& /*frame*/, const Step& /*step*/) {}
  void run() { fail(StatusCode::kNotImplemented, "control flow is not implemented"); }
};

}  // namespace mini_infer
