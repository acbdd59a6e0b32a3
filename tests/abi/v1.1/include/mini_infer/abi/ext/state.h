/* Extension, since ABI 1.1: what a plugin keeps from one run to the next.
 *
 * A user gives a run a state, one for each stream or conversation. A plugin can use it in two ways:
 * it can keep bytes of its own there, and it can append to one of the state's tensors in place.
 */
#ifndef MINI_INFER_ABI_EXT_STATE_H
#define MINI_INFER_ABI_EXT_STATE_H

#include "mini_infer/abi/plugin.h"

#define MI_EXT_STATE "mini_infer.state"
enum { MI_EXT_STATE_VERSION = 1 };

/* For use inside a plugin's callbacks, on their thread. */
typedef struct mi_state_api {
  uint32_t struct_size;

  /* In configure: asks for bytes on the plugin's device, aligned as the workspace is. They start as
   * zeros, and a run without a state always finds zeros. Give the schema MI_SCHEMA_RANDOM, since
   * equal inputs then give different results. */
  mi_status (*reserve_data)(const mi_call* call, uint64_t bytes);

  /* In enqueue, once: those bytes, as the last run with this state left them. */
  mi_status (*data)(const mi_call* call, void** data);

  /* In initialize: says that the output is the input with more entries after it along the axis.
   * Both must be linear. The host takes the offer in runs whose state carries that output to that
   * input, if no other step reads either. Both tensors then have one address, and their size along
   * the axis is a capacity, so one configuration and one recording serve many lengths. The plugin
   * must only append, and must not read beyond the live length and what it has appended. */
  mi_status (*offer_growth)(const mi_call* call, int32_t input, int32_t output, int32_t axis);

  /* In configure and enqueue: NULL unless the host has taken the offer for this input. Otherwise,
   * where queued work finds the number of entries that the input holds, on the plugin's device. */
  const int64_t* (*live_length)(const mi_call* call, int32_t input);
} mi_state_api;

#endif
