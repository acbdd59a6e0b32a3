/* Extension: a pack's own arrangement of a tensor's elements. */
#ifndef MINI_INFER_ABI_EXT_LAYOUT_H
#define MINI_INFER_ABI_EXT_LAYOUT_H

#include "mini_infer/abi/base.h"

#define MI_EXT_LAYOUT "mini_infer.layout"
enum { MI_EXT_LAYOUT_VERSION = 1 };

/* The pack also registers converters to and from the linear layout. */
typedef struct mi_layout {
  uint32_t struct_size;
  uint32_t alignment; /* In bytes: a power of two, at most 256. */
  const char* name;

  /* [any] */
  uint64_t (*byte_size)(mi_dtype dtype, int32_t rank, const int64_t* dims);
} mi_layout;

/* For use in a pack's entry point. */
typedef struct mi_layout_api {
  uint32_t struct_size;

  /* [load] Copies its argument. */
  mi_status (*register_layout)(mi_registrar* registrar, const mi_layout* layout);
} mi_layout_api;

#endif
