/* Statuses, tensors and fields: the data that every other header speaks of. */
#ifndef MINI_INFER_ABI_BASE_H
#define MINI_INFER_ABI_BASE_H

#include <stdint.h>

typedef int32_t mi_status;
enum {
  MI_OK = 0,
  MI_INVALID_ARGUMENT = 1,
  MI_OUT_OF_MEMORY = 2,
  MI_NOT_IMPLEMENTED = 3,
  MI_RUNTIME_ERROR = 4,
  MI_BACKEND_ERROR = 5,
  MI_CANCELLED = 6,
  MI_UNKNOWN_ERROR = 7,
  MI_DECLINED = 8 /* No failure: a creator leaves the node to the next pack. */
};

/* ONNX's type codes. */
typedef int32_t mi_dtype;
enum {
  MI_FLOAT32 = 1,
  MI_UINT8 = 2,
  MI_INT8 = 3,
  MI_UINT16 = 4,
  MI_INT16 = 5,
  MI_INT32 = 6,
  MI_INT64 = 7,
  MI_BOOL = 9,
  MI_FLOAT16 = 10,
  MI_FLOAT64 = 11,
  MI_UINT32 = 12,
  MI_UINT64 = 13,
  MI_BFLOAT16 = 16
};

/* The arithmetic that the user allows for the model's float32 values. */
typedef int32_t mi_precision;
enum { MI_PRECISION_FP32 = 0, MI_PRECISION_TF32 = 1, MI_PRECISION_FP16 = 2, MI_PRECISION_BF16 = 3 };

/* The layouts that the host knows. Packs add others through ext/layout.h. */
#define MI_LAYOUT_LINEAR "linear"               /* Row-major. */
#define MI_LAYOUT_CHANNELS_LAST "channels_last" /* Row-major with axis 1 moved to the end. */
#define MI_LAYOUT_CHW4 "chw4"                   /* [N, ceil(C / 4), ..., 4]. */

enum { MI_MAX_RANK = 16, MI_LATE_RANK = -1 /* Only a run will tell. */ };

/* An element stands for (element - zero_point) * scale. */
typedef struct mi_quantization {
  uint32_t struct_size;
  mi_dtype dtype; /* Of the elements. */
  int32_t axis;   /* With a count above 1, each index on it has its own scale and zero point. */
  int64_t count;
  const float* scales;
  const int32_t* zero_points;
} mi_quantization;

/* A view of elements that the host owns. */
typedef struct mi_tensor {
  uint32_t struct_size;
  mi_dtype dtype;
  int32_t rank;
  const int64_t* dims;    /* In the model's order, whatever the layout. */
  const int64_t* strides; /* In elements. NULL unless the layout is linear or channels_last. */
  const char* layout;
  void* data; /* Aligned to its element, and off the CPU to 256 bytes. Inputs are read-only. */
  const mi_quantization* quantization; /* Only ever set for MI_CREATOR_QUANTIZED. */
} mi_tensor;

typedef int32_t mi_field_type;
enum {
  MI_FIELD_INT = 1,     /* One int64_t. */
  MI_FIELD_FLOAT = 2,   /* One float. */
  MI_FIELD_STRING = 3,  /* count chars. */
  MI_FIELD_INTS = 4,    /* count int64_t. */
  MI_FIELD_FLOATS = 5,  /* count floats. */
  MI_FIELD_STRINGS = 6, /* count pointers to terminated strings. */
  MI_FIELD_TENSOR = 7   /* One mi_tensor, linear and in host memory. */
};

/* What ONNX calls an attribute. In a schema, data is the default, or NULL for none. */
typedef struct mi_field {
  uint32_t struct_size;
  mi_field_type type;
  int32_t required; /* In a schema: a node without the field is refused. */
  const char* name;
  const void* data;
  int64_t count;
} mi_field;

/* Collects what a pack registers. Valid during the pack's entry point. */
typedef struct mi_registrar mi_registrar;

#endif
