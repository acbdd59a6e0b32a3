/* Extension: weights that a plugin rearranges once, in memory that the host owns and shares. */
#ifndef MINI_INFER_ABI_EXT_WEIGHTS_H
#define MINI_INFER_ABI_EXT_WEIGHTS_H

#include "mini_infer/abi/plugin.h"

#define MI_EXT_WEIGHTS "mini_infer.weights"
enum { MI_EXT_WEIGHTS_VERSION = 1 };

/* In place of an input's index, for weights made from fields or from several inputs. */
enum { MI_WHOLE_NODE = -1 };

/* For use inside initialize, and with MI_CREATOR_PACKS_LATE inside configure. */
typedef struct mi_weights_api {
  uint32_t struct_size;

  /* A constant input as the model holds it: its own type, linear, in host memory. */
  mi_status (*original)(const mi_call* call, int32_t input, const mi_tensor** tensor);

  /* The packed form of an input, on the plugin's device, aligned to 256 bytes and living as long
   * as the plugin and its clones. Unless the pack already has that constant under that packing's
   * name, fill writes it to host memory first. So the name must say all that decides them. */
  mi_status (*pack)(const mi_call* call, int32_t input, const char* packing, uint64_t bytes,
                    mi_status (*fill)(void* user, void* destination), void* user,
                    const void** packed);
} mi_weights_api;

#endif
