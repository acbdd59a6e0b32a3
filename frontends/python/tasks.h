// What the tasks need of the library: their settings, images, rankings and boxes.
#pragma once

#include <nanobind/nanobind.h>

namespace mini_infer::python {

void bind_tasks(nanobind::module_& module);

}  // namespace mini_infer::python
