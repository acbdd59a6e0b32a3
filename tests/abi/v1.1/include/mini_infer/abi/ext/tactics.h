/* Extension, since ABI 1.1: a tactic for each set of shapes. */
#ifndef MINI_INFER_ABI_EXT_TACTICS_H
#define MINI_INFER_ABI_EXT_TACTICS_H

#include "mini_infer/abi/plugin.h"

#define MI_EXT_TACTICS "mini_infer.tactics"
enum { MI_EXT_TACTICS_VERSION = 1 };

/* For use inside a plugin's initialize. */
typedef struct mi_tactics_api {
  uint32_t struct_size;

  /* In initialize: says that the plugin reads the tactic only in configure, and takes any name
   * there. Where the model's sizes are open, the host then times the initialised plugin at several
   * likely sizes. Each configure gets the winner at the nearest, or "" if none is near. */
  mi_status (*choose_for_each_shape)(const mi_call* call);
} mi_tactics_api;

#endif
