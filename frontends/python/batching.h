// The rules for sharing a run, and the batcher as an event loop needs it.
#pragma once

#include <nanobind/nanobind.h>

namespace mini_infer::python {

void bind_batching(nanobind::module_& module);

}  // namespace mini_infer::python
