/* Draft extension: a tactic for each set of shapes. A draft may still change. */
#ifndef MINI_INFER_ABI_EXT_DRAFT_TACTICS_H
#define MINI_INFER_ABI_EXT_DRAFT_TACTICS_H

#include "mini_infer/abi/plugin.h"

#define MI_EXT_TACTICS "mini_infer.draft.tactics"
enum { MI_EXT_TACTICS_VERSION = 1 };

typedef struct mi_tactics_api {
  uint32_t struct_size;

  /* In initialize: says that the plugin reads the tactic only in configure, and takes any name
   * there. Where the model's sizes are open, the host then times the initialised plugin at several
   * likely sizes. Each configure gets the winner at the nearest, or "" if none is near. */
  mi_status (*choose_for_each_shape)(const mi_call* call);
} mi_tactics_api;

#endif
