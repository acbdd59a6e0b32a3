// What a plugin may do in configure and enqueue. Its tensors are the engine's own memory.
#pragma once

#include <memory>

#include "frontends/python/packs/crossing.h"

namespace mini_infer::python {

struct CallAccess : Access {
  const mi_call* call = nullptr;

  // Each tensor that is handed out shares it, and so does every array that is made of one.
  std::shared_ptr<char> loan = std::make_shared<char>();

  bool has_lent_tensors() const { return loan.use_count() > 1; }
};

void bind_call_access(nb::module_& module);

}  // namespace mini_infer::python
