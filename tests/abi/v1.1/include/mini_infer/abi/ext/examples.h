/* Extension, since ABI 1.1: small models on which `mini-infer check` tries a pack's operators and
 * rewrites. No plan ever sees them. */
#ifndef MINI_INFER_ABI_EXT_EXAMPLES_H
#define MINI_INFER_ABI_EXT_EXAMPLES_H

#include "mini_infer/abi/ext/rewrite.h"

#define MI_EXT_EXAMPLES "mini_infer.examples"
enum { MI_EXT_EXAMPLES_VERSION = 1 };

/* A model, which is built only when the pack is checked. */
typedef struct mi_example {
  uint32_t struct_size;
  const char* name;
  void* user; /* Lives as long as the pack. */

  /* [plan] Writes the model into an empty patch, with add_input and with the rewrite extension's
   * add_node, add_constant and add_shape. What no node reads becomes an output. */
  mi_status (*build)(void* user, mi_patch* patch);
} mi_example;

/* Registers examples, and gives them inputs. */
typedef struct mi_examples_api {
  uint32_t struct_size;

  /* [load] Copies its argument. */
  mi_status (*register_example)(mi_registrar* registrar, const mi_example* example);

  /* In build. *data holds made-up elements, which the pack may overwrite: floats between -2 and 2,
   * and integers from 1 to 3. */
  mi_status (*add_input)(mi_patch* patch, mi_dtype dtype, int32_t rank, const int64_t* dims,
                         void** data, const mi_value** value);
} mi_examples_api;

#endif
