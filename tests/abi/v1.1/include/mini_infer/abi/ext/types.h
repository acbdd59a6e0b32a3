/* Extension, since ABI 1.1: element types beyond those of base.h.
 *
 * They are opt-in, one by one. A schema, creator, converter, rewrite or layout that has not
 * accepted a type never meets it:
 *  - It is not asked about a node that has the type in an input, an output or a field.
 *  - As it reads the graph, such a node is hidden: its outputs have no producer, and among a
 * value's consumers it is an operator of the domain MI_HIDDEN_DOMAIN, whose ports lead nowhere. */
#ifndef MINI_INFER_ABI_EXT_TYPES_H
#define MINI_INFER_ABI_EXT_TYPES_H

#include "mini_infer/abi/base.h"

#define MI_EXT_TYPES "mini_infer.types"
enum { MI_EXT_TYPES_VERSION = 1 };

#define MI_HIDDEN_DOMAIN "mini_infer.hidden"

/* More values of mi_dtype, with ONNX's codes. */
enum {
  MI_STRING = 8, /* See strings.h. */
  MI_FLOAT8E4M3FN = 17,
  MI_FLOAT8E4M3FNUZ = 18,
  MI_FLOAT8E5M2 = 19,
  MI_FLOAT8E5M2FNUZ = 20,
  MI_UINT4 = 21,
  MI_INT4 = 22,
  MI_FLOAT4E2M1 = 23,
  MI_FLOAT8E8M0 = 24,
  MI_UINT2 = 25,
  MI_INT2 = 26,
  MI_MAP = 63 /* No tensor has it. A pack accepts it to meet the kinds below. */
};

/* More values of mi_kind (ext/containers.h). A map has the type of its values, and two items: its
 * keys, of shape [C], and then its values. With an item rank of 1 those are [C] too. With 2 they
 * are [N, C], for a sequence of N maps that have the same keys. */
enum { MI_KIND_INT64_MAP = 4, MI_KIND_STRING_MAP = 5 };

/* Elements follow one another without gaps, not even between rows, from a byte's lowest bit up.
 * The bits that are left over in a tensor's last byte mean nothing. */
typedef struct mi_type_storage {
  uint32_t struct_size;
  int32_t bits;  /* Of one element. */
  int32_t block; /* So many elements fill whole bytes. Two threads must not write to one block. */
  int32_t is_boxed; /* Its elements are pointers, to what lies outside the tensor's bytes. */
} mi_type_storage;

/* Describes the types, and lets a pack opt in to them. */
typedef struct mi_types_api {
  uint32_t struct_size;

  /* [any] The caller sets storage->struct_size. Fails for a type that this host does not know. */
  mi_status (*describe)(mi_dtype dtype, mi_type_storage* storage);

  /* [load] What the pack registers from now until the next call accepts these types, beside those
   * of base.h. A code that this host does not know is ignored. Tensors of these types are linear,
   * or in a pack's layout that accepts them. */
  mi_status (*accept)(mi_registrar* registrar, int32_t count, const mi_dtype* dtypes);
} mi_types_api;

#endif
