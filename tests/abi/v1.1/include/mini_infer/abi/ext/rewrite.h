/* Extension: rewrites, which read the graph around a node and propose a patch. */
#ifndef MINI_INFER_ABI_EXT_REWRITE_H
#define MINI_INFER_ABI_EXT_REWRITE_H

#include "mini_infer/abi/graph.h"

#define MI_EXT_REWRITE "mini_infer.rewrite"
enum { MI_EXT_REWRITE_VERSION = 1 };

/* New nodes and constants, and which values they replace. When apply returns, the host takes all
 * of it or none. It takes none if that would make a cycle, if a replacement's type or shape is not
 * provably the same, if no pack supports a new node on the plan's device, or if it would remove a
 * node that belongs to a higher-ranked pack. Nodes that nothing reads any more are removed. */
typedef struct mi_patch mi_patch;

/* Phases run in rising order, each until nothing changes; any number between these will do.
 * Within a phase, higher-ranked packs go first. */
enum {
  /* Since ABI 1.1. As MI_PHASE_DECOMPOSE, but first, so that the parts fuse as the model's own
   * nodes do. It is for another engine's operators. */
  MI_PHASE_TRANSLATE = -1000,

  MI_PHASE_SIMPLIFY = 100,  /* Removes and folds standard operators. */
  MI_PHASE_RECOGNISE = 200, /* Turns spelled-out patterns into standard operators. */
  MI_PHASE_FUSE = 300,      /* Makes a pack's own operators. */
  MI_PHASE_QUANTIZE = 400,  /* Makes quantised nodes, which earlier phases never meet. */

  /* From here on, a rewrite spells a node out in simpler ones. It runs even without optimisation,
   * and only on a node that no plugin on the plan's device takes. */
  MI_PHASE_DECOMPOSE = 500
};

/* A function that is shown each node of one operator, in one phase. */
typedef struct mi_rewrite {
  uint32_t struct_size;
  int32_t phase;
  const char* name;
  const char* domain; /* The operator that it starts from. */
  const char* op_type;
  const char* device; /* It fires in plans for this device, or with "" in all. */
  void* user;         /* Lives as long as the pack. */

  /* [plan] Replaces nothing where the pattern does not match. */
  mi_status (*apply)(void* user, const mi_node* node, mi_patch* patch);
} mi_rewrite;

/* A node to add to a patch. */
typedef struct mi_node_spec {
  uint32_t struct_size;
  int32_t version;
  int32_t input_count;
  int32_t field_count;
  int32_t output_count;
  const char* domain;
  const char* op_type;
  const mi_value* const* inputs; /* NULL for one that is left out. */
  const mi_field* const* fields; /* Those without data are left out. */
} mi_node_spec;

/* Registers rewrites, and fills their patches. */
typedef struct mi_rewrite_api {
  uint32_t struct_size;

  /* [load] Copies its argument. */
  mi_status (*register_rewrite)(mi_registrar* registrar, const mi_rewrite* rewrite);

  /* The rest is for use inside apply. */

  /* Infers the outputs at once. If the operator is unknown or its rule refuses the node, returns
   * MI_DECLINED, which apply may pass on. A node that reads only constants is folded at once. */
  mi_status (*add_node)(mi_patch* patch, const mi_node_spec* spec, const mi_node** node);

  /* Fill *data before using the value. Existing constants never change. */
  mi_status (*add_constant)(mi_patch* patch, mi_dtype dtype, int32_t rank, const int64_t* dims,
                            void** data, const mi_value** value);

  /* A one-dimensional int64 tensor with these elements. */
  mi_status (*add_shape)(mi_patch* patch, int32_t count, const mi_dim* elements,
                         const mi_value** value);

  /* Every reader of a node's output, the graph's outputs included, is to read the replacement. */
  mi_status (*replace)(mi_patch* patch, const mi_value* value, const mi_value* replacement);

  /* A copy of a float node that works on quantised tensors, for a creator with
   * MI_CREATOR_QUANTIZED. It reads `inputs`, which have the shapes of the node's own. There is a
   * quantization for each input, then each output: NULL for one that keeps its type. */
  mi_status (*add_quantized)(mi_patch* patch, const mi_node* node, const mi_value* const* inputs,
                             const mi_quantization* const* quantizations, const mi_node** copy);
} mi_rewrite_api;

#endif
