/* Extension: sequences and optionals. Only a schema with MI_SCHEMA_CONTAINERS and a CPU creator
 * with MI_CREATOR_CONTAINERS meet them. Elsewhere in the ABI one looks like a tensor of its items'
 * type, with rank 0 and no data. Its items are linear, in host memory, and never change. */
#ifndef MINI_INFER_ABI_EXT_CONTAINERS_H
#define MINI_INFER_ABI_EXT_CONTAINERS_H

#include "mini_infer/abi/plugin.h"
#include "mini_infer/abi/schema.h"

#define MI_EXT_CONTAINERS "mini_infer.containers"
enum { MI_EXT_CONTAINERS_VERSION = 1 };

typedef int32_t mi_kind;
enum {
  MI_KIND_TENSOR = 0,
  MI_KIND_SEQUENCE = 1,
  MI_KIND_OPTIONAL = 2, /* One item, or absent. */
  MI_KIND_OPTIONAL_SEQUENCE = 3
};

/* In place of a count of items, for an optional without a value. */
enum { MI_ABSENT = -1 };

/* For the shape rules and plugins of operators that take or give containers. */
typedef struct mi_containers_api {
  uint32_t struct_size;

  /* Wherever the graph can be read. The rank is MI_LATE_RANK if the items' may differ. */
  mi_kind (*kind)(const mi_value* value);
  int32_t (*item_rank)(const mi_value* value);

  /* In mi_schema.infer. */
  mi_status (*set_output)(mi_inference* inference, int32_t index, mi_kind kind, mi_dtype dtype,
                          int32_t item_rank);

  /* The rest is for enqueue. A plain tensor counts as its own only item. */
  int64_t (*item_count)(const mi_call* call, int32_t input);
  mi_status (*item)(const mi_call* call, int32_t input, int64_t index, const mi_tensor** item);

  /* An output starts present and empty. append_item shares what it can. */
  mi_status (*append_item)(const mi_call* call, int32_t output, int32_t input, int64_t index);
  mi_status (*append_new)(const mi_call* call, int32_t output, int32_t rank, const int64_t* dims,
                          const mi_tensor** item);
  mi_status (*set_absent)(const mi_call* call, int32_t output);

  /* From ABI 1.1; test struct_size, and for NULL. Appends the input's items in [first, last), in
   * logarithmic time. */
  mi_status (*append_items)(const mi_call* call, int32_t output, int32_t input, int64_t first,
                            int64_t last);
} mi_containers_api;

#endif
