/* Extension, since ABI 1.1: running a part of a batch at a time.
 *
 * A large batch in host memory takes a while to reach a device. If a plan's first steps all offer
 * this, the host runs them on one slice of the batch while the next is on its way. */
#ifndef MINI_INFER_ABI_EXT_SLICES_H
#define MINI_INFER_ABI_EXT_SLICES_H

#include "mini_infer/abi/plugin.h"

#define MI_EXT_SLICES "mini_infer.slices"
enum { MI_EXT_SLICES_VERSION = 1 };

/* For use inside a plugin's initialize. */
typedef struct mi_slices_api {
  uint32_t struct_size;

  /* Says that these inputs and all outputs have a batch as their first axis. Each entry of an
   * output depends only on that entry of these inputs, and on the whole of any other input. The
   * plugin may then be configured for a smaller batch than the model's, even if that is fixed. An
   * input that the node leaves out is ignored. */
  mi_status (*offer_slices)(const mi_call* call, int32_t count, const int32_t* inputs);
} mi_slices_api;

#endif
