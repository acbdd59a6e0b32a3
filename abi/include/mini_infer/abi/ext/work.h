/* Extension: how much arithmetic a node does, for the profiler. */
#ifndef MINI_INFER_ABI_EXT_WORK_H
#define MINI_INFER_ABI_EXT_WORK_H

#include "mini_infer/abi/schema.h"

#define MI_EXT_WORK "mini_infer.work"
enum { MI_EXT_WORK_VERSION = 1 };

typedef struct mi_work_api {
  uint32_t struct_size;

  /* In mi_schema.infer. The operations are the product of the factors. A multiply-add is two. */
  mi_status (*set_operations)(mi_inference* inference, int32_t count, const mi_dim* factors);
} mi_work_api;

#endif
