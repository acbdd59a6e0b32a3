/* Extension, since ABI 1.1: tensors of MI_STRING, an opt-in type (see types.h).
 *
 * An element is a `const mi_string*`, and NULL is the empty string. So whatever moves elements of
 * eight bytes moves strings too. Such tensors are linear and in host memory.
 *
 * What an input's element points to never changes, and lasts until the run is over. An output's
 * element may be an input's, one from `make`, or one that the plugin keeps until it is terminated.
 * The host copies the text of whatever leaves the run. A field's text lasts only as the field does,
 * and no element may be kept in packed weights or in a state.
 */
#ifndef MINI_INFER_ABI_EXT_STRINGS_H
#define MINI_INFER_ABI_EXT_STRINGS_H

#include "mini_infer/abi/plugin.h"

#define MI_EXT_STRINGS "mini_infer.strings"
enum { MI_EXT_STRINGS_VERSION = 1 };

/* Any bytes, mostly UTF-8, and not terminated. It never grows. */
typedef struct mi_string {
  const char* data;
  uint64_t size;
} mi_string;

/* For a plugin that makes new text. */
typedef struct mi_strings_api {
  uint32_t struct_size;

  /* In enqueue, on any thread: a copy of the text, which lasts until the run is over. */
  mi_status (*make)(const mi_call* call, const char* data, uint64_t size, const mi_string** string);
} mi_strings_api;

#endif
