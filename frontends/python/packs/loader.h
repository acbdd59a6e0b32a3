// Packs that are written in Python. This folder carries the ABI's calls to and from the package's
// _pack*.py files, which decide everything.
#pragma once

#include <nanobind/nanobind.h>

namespace mini_infer::python {

void bind_packs(nanobind::module_& module);

}  // namespace mini_infer::python
