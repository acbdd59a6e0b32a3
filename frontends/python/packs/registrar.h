// Registers Python's functions as the callbacks of schemas, creators, rewrites and examples.
#pragma once

#include <deque>
#include <memory>

#include "frontends/python/packs/crossing.h"

namespace mini_infer::python {

struct Registrar : Access {
  mi_registrar* registrar = nullptr;
  std::shared_ptr<std::deque<Kept>> functions = std::make_shared<std::deque<Kept>>();
};

void bind_registrar(nb::module_& module);

}  // namespace mini_infer::python
