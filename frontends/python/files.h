// Files, read and written as the native command does.
#pragma once

#include <nanobind/nanobind.h>

namespace mini_infer::python {

void bind_files(nanobind::module_& module);

}  // namespace mini_infer::python
