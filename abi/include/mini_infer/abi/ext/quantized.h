/* Extension: a quantised node's scales, for a creator that decides by them whether to decline. */
#ifndef MINI_INFER_ABI_EXT_QUANTIZED_H
#define MINI_INFER_ABI_EXT_QUANTIZED_H

#include "mini_infer/abi/graph.h"

#define MI_EXT_QUANTIZED "mini_infer.quantized"
enum { MI_EXT_QUANTIZED_VERSION = 1 };

typedef struct mi_quantized_api {
  uint32_t struct_size;

  /* Wherever the graph can be read. The inputs come first, then the outputs. NULL for none. */
  const mi_quantization* (*quantization)(const mi_node* node, int32_t port);
} mi_quantized_api;

#endif
