// Steps whose outputs' sizes depend on data. Each is prepared anew whenever it runs.
#pragma once

#include "host/runtime/frame.h"

namespace mini_infer {

// Runs the shape rule again and then the plugin, and leaves the outputs with the frame.
void run_late_plugin(Frame& frame, int step);

// Gives the step's late symbols their values, and checks the output's other dims.
void bind_late_dims(Frame& frame, const Step& step, int output, const Shape& shape);

}  // namespace mini_infer
