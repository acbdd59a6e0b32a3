#pragma once

#include <nanobind/nanobind.h>

namespace mini_infer::python {

void bind_generation(nanobind::module_& module);

}  // namespace mini_infer::python
