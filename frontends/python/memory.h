// Tensors that belong to no session: allocated on a device, or laid over a caller's address.
#pragma once

#include <nanobind/nanobind.h>

namespace mini_infer::python {

void bind_memory(nanobind::module_& module);

}  // namespace mini_infer::python
