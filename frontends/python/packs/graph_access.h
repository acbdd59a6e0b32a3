// What a shape rule, a creator, a rewrite or an example may do to the graph. Handles are integers.
#pragma once

#include "frontends/python/packs/crossing.h"

namespace mini_infer::python {

struct GraphAccess : Access {
  mi_inference* inference = nullptr;  // In a shape rule.
  mi_patch* patch = nullptr;          // In a rewrite or an example.
};

void bind_graph_access(nb::module_& module);

}  // namespace mini_infer::python
