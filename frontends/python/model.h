// An ONNX model between reading and planning, when a session's options may still change it.
#pragma once

#include <nanobind/nanobind.h>

#include "mini_infer/importers/onnx_parser.h"

namespace mini_infer::python {

struct Model {
  Graph graph;
  DeclaredShapes declared_shapes;
};

void bind_model(nanobind::module_& module);

}  // namespace mini_infer::python
