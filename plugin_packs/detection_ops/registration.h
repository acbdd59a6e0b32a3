// How this pack registers an operator: in each of its maker's domains, with an example.
#pragma once

#include "mini_infer/sdk/example.h"
#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/common/detection/makers.h"

namespace mini_infer::detection_ops {

struct Definition {
  Domains domains;
  const char* op_type;
  void (*add)(const char* domain, const char* op_type);
  void (*example)(Example& example, const Operator& op);
};

inline bool define(const Definition& definition) {
  for (const char* domain : definition.domains) {
    definition.add(domain, definition.op_type);

    const Operator op{domain, definition.op_type, *domain == '\0' ? Builder::kOpset : 1};
    add_example(op.type, [op, write = definition.example](Example& each) { write(each, op); });
  }
  return true;
}

// So that the parts fuse, and run wherever a pack has them.
inline void add_translation(const char* domain, const char* op_type, Decomposition translate) {
  add_decomposition(domain, op_type, translate).phase(MI_PHASE_TRANSLATE);
}

}  // namespace mini_infer::detection_ops

#define DEFINE_OPERATOR(...) MINI_INFER_ON_LOAD ::mini_infer::detection_ops::define({__VA_ARGS__})
