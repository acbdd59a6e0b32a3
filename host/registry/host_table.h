// The one door through which packs reach the host.
#pragma once

#include "mini_infer/abi.h"

// The planner implements it for rewrites, and the validator for examples. The registry only hands
// it through.
struct mi_patch {
  virtual ~mi_patch() = default;

  // Returns null, with the reason as this thread's last error, for a node that is refused.
  virtual const mi_node* add_node(const mi_node_spec& spec) = 0;
  virtual const mi_value* add_constant(mi_dtype dtype, int rank, const int64_t* dims,
                                       void** data) = 0;
  virtual const mi_value* add_input(mi_dtype dtype, int rank, const int64_t* dims, void** data) = 0;
  virtual const mi_value* add_shape(int count, const mi_dim* elements) = 0;
  virtual const mi_node* add_quantized(const mi_node* node, const mi_value* const* inputs,
                                       const mi_quantization* const* quantizations) = 0;
  virtual void replace(const mi_value* value, const mi_value* replacement) = 0;
};

namespace mini_infer {

extern const mi_host kHostTable;

}  // namespace mini_infer
