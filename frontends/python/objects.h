// The values that no array library shares with us: strings, maps, and the small types.
#pragma once

#include <nanobind/nanobind.h>

namespace mini_infer::python {

void bind_objects(nanobind::module_& module);

}  // namespace mini_infer::python
