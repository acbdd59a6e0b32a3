/* The Mini-Infer pack ABI. Start reading at abi/pack.h, then abi/plugin.h.
 *
 * Rules that hold throughout:
 *  - No exception or longjmp crosses it, and whoever allocates frees.
 *  - A struct starts with its size and only grows at its end. A member beyond struct_size is zero.
 *    None ends in padding, in which a new member would leave the size unchanged.
 *  - A pointer that is passed in is valid until the call returns, unless its comment says more.
 *  - A call that fails returns the result of mi_host.fail, or passes on a host call's status.
 *
 * Each callback is tagged with its phase and thread:
 *  [load]  While the pack is loaded, on the loading thread.
 *  [plan]  While a plan is built, on the building thread. Several plans may be built at once.
 *  [run]   On the thread that runs a context. Other contexts run at the same time.
 *  [any]   At any time, on any thread.
 */
#ifndef MINI_INFER_ABI_H
#define MINI_INFER_ABI_H

#include "mini_infer/abi/ext/backend.h"
#include "mini_infer/abi/ext/containers.h"
#include "mini_infer/abi/ext/examples.h"
#include "mini_infer/abi/ext/layout.h"
#include "mini_infer/abi/ext/rewrite.h"
#include "mini_infer/abi/ext/slices.h"
#include "mini_infer/abi/ext/state.h"
#include "mini_infer/abi/ext/strings.h"
#include "mini_infer/abi/ext/tactics.h"
#include "mini_infer/abi/ext/types.h"
#include "mini_infer/abi/ext/weights.h"
#include "mini_infer/abi/pack.h"

#endif
