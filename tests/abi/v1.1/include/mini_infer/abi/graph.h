/* Reading the graph. Shape rules, creators and rewrites all see it through this table. */
#ifndef MINI_INFER_ABI_GRAPH_H
#define MINI_INFER_ABI_GRAPH_H

#include "mini_infer/abi/base.h"

/* These handles, and all that is read through them, live until the current callback returns. */
typedef struct mi_node mi_node;
typedef struct mi_value mi_value;
typedef struct mi_expression mi_expression;

/* A number, or an expression over sizes that are known only at run time. Expressions are
 * simplified and shared: two dims with equal members are equal at every size. It never grows. */
typedef struct mi_dim {
  int64_t number;                  /* 0 in an expression. */
  const mi_expression* expression; /* NULL in a number. */
} mi_dim;

typedef int32_t mi_dim_op;
enum {
  MI_DIM_ADD = 0,
  MI_DIM_SUBTRACT = 1,
  MI_DIM_MULTIPLY = 2,
  MI_DIM_DIVIDE = 3, /* Rounds down. */
  MI_DIM_MIN = 4,
  MI_DIM_MAX = 5,
  MI_DIM_BROADCAST = 6 /* b where a is 1, else a. Require MI_BROADCASTS_TO of both with it. */
};

/* Integer and bool tensors of up to this many elements may carry their elements as dims. */
enum { MI_MAX_KNOWN_ELEMENTS = 64 };

enum { MI_VALUE_CONSTANT = 1, MI_VALUE_GRAPH_OUTPUT = 2 };

/* What planning knows of a value. */
typedef struct mi_value_info {
  uint32_t struct_size;
  uint32_t flags;
  mi_dtype dtype; /* The model's type, whatever precision it will run in. */
  int32_t rank;
  int32_t consumer_count; /* A node that reads the value twice counts twice. */
  const char* name;
  const mi_dim* dims;
  const mi_dim* elements;  /* Row-major. NULL where they are not known. */
  const mi_node* producer; /* NULL for an input, a constant, or a value with known elements. */
} mi_value_info;

/* What planning knows of a node, apart from its values and fields. */
typedef struct mi_node_info {
  uint32_t struct_size;
  int32_t version; /* The version of the domain that gives this node its meaning. */
  int32_t input_count;
  int32_t output_count;
  mi_precision precision;
  const char* name;
  const char* domain; /* "" for ONNX's own. */
  const char* op_type;
} mi_node_info;

/* For use inside a callback, on its thread. */
typedef struct mi_graph_api {
  uint32_t struct_size;

  /* The caller sets info->struct_size, and no more than that is written. */
  void (*describe_node)(const mi_node* node, mi_node_info* info);
  void (*describe_value)(const mi_value* value, mi_value_info* info);

  /* NULL for one that is left out or past the end. */
  const mi_value* (*input)(const mi_node* node, int32_t index);
  const mi_value* (*output)(const mi_node* node, int32_t index);
  const mi_node* (*consumer)(const mi_value* value, int32_t index);

  /* The node's field, else the schema's default, else NULL. It has the schema's type. */
  const mi_field* (*field)(const mi_node* node, const char* name);

  /* A constant's contents, linear and in host memory; NULL for any other value. */
  mi_status (*constant)(const mi_value* value, const mi_tensor** tensor);

  /* Fails on overflow and on division by zero. */
  mi_status (*dim_apply)(mi_dim_op op, mi_dim a, mi_dim b, mi_dim* result);

  /* Bounds that hold at every size. */
  void (*dim_bounds)(mi_dim dim, int64_t* lowest, int64_t* highest);

  /* Of a node's inputs, then its outputs. NULL unless add_quantized (ext/rewrite.h) gave one. */
  const mi_quantization* (*quantization)(const mi_node* node, int32_t port);
} mi_graph_api;

#endif
