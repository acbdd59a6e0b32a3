/* A schema says what an operator is, once for all devices. */
#ifndef MINI_INFER_ABI_SCHEMA_H
#define MINI_INFER_ABI_SCHEMA_H

#include "mini_infer/abi/graph.h"

/* Collects a shape rule's results. */
typedef struct mi_inference mi_inference;

enum { MI_UNBOUNDED = INT32_MAX };

enum {
  /* Equal inputs may give different results, so the node is never folded. */
  MI_SCHEMA_RANDOM = 1,
  /* An input that needs float32's range (see keep_range) makes this node run in float32 too. */
  MI_SCHEMA_CARRIES_RANGE = 2,
  /* An input may be a sequence or an optional: see ext/containers.h. */
  MI_SCHEMA_CONTAINERS = 4,
  /* Rewrites want to see the node, so it is folded only when they have all run. */
  MI_SCHEMA_FOLDS_LATE = 8,
  /* The rule always gives the elements (see set_output), so the operator has no plugin. */
  MI_SCHEMA_NEVER_RUNS = 16
};

/* One operator, over a range of its domain's versions. */
typedef struct mi_schema {
  uint32_t struct_size;
  uint32_t flags;
  const char* domain;
  const char* op_type;
  int32_t first_version; /* Inclusive, as are the other bounds. */
  int32_t last_version;
  int32_t min_inputs; /* So many must be present. Later ones may be left out. */
  int32_t max_inputs;
  int32_t min_outputs; /* Likewise. */
  int32_t max_outputs;
  const mi_field* const* fields; /* A node with any other field is refused. */
  int32_t field_count;
  void* user; /* Lives as long as the pack. */

  /* [plan] Sets the type and shape of every output. The inputs' types and ranks are known.
   * [run] Called again for a node that used late_dim or need_contents, with every dim a number
   * and with every input whose contents it asked for as a constant. */
  mi_status (*infer)(void* user, const mi_node* node, mi_inference* inference);
} mi_schema;

typedef int32_t mi_relation;
enum { MI_EQUAL = 0, MI_LESS_EQUAL = 1, MI_BROADCASTS_TO = 2 /* a == b or a == 1 */ };

/* For use inside mi_schema.infer. */
typedef struct mi_inference_api {
  uint32_t struct_size;

  /* With elements (else NULL), the host computes the output itself and the node never runs.
   * An output that the node leaves out is ignored. With MI_LATE_RANK, the rule runs again as for
   * late_dim, and whatever reads the output is planned once its rank is known. */
  mi_status (*set_output)(mi_inference* inference, int32_t index, mi_dtype dtype, int32_t rank,
                          const mi_dim* dims, const mi_dim* elements);

  /* Fails now if the relation cannot hold. If it may, each run at new sizes checks it. */
  mi_status (*require)(mi_inference* inference, mi_relation relation, mi_dim a, mi_dim b,
                       const char* message);

  /* A size that the data decides; use it as a whole dim of an output. The plan is cut at the node.
   * If the rule still cannot tell at run time, the plugin calls allocate_output. */
  mi_dim (*late_dim)(mi_inference* inference);

  /* Says that the rule wants an input's contents when it is called again at run time. */
  void (*need_contents)(mi_inference* inference, int32_t input);

  /* The result may outgrow a 16-bit float, so the node runs in float32 at every precision. */
  void (*keep_range)(mi_inference* inference);

  /* For the profiler: the node's arithmetic, as a product of factors. A multiply-add is two. */
  mi_status (*set_operations)(mi_inference* inference, int32_t count, const mi_dim* factors);
} mi_inference_api;

#endif
