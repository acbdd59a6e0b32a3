/* HardShrink(x) = x where |x| > lambda, else 0. A whole pack in C11, on the ABI alone:
 *
 *   cc -shared -fPIC -I"$(mini-infer --prefix)/include" hard_shrink.c -o custom_hard_shrink.so
 */
#include <stdlib.h>

#include "mini_infer/abi.h"

MI_DEFINE_MANIFEST("1.0.0", "cpu", "", MI_RANK_DEFAULT);

static const mi_host* host;

typedef struct hard_shrink {
  float lambda;
} hard_shrink;

static mi_status infer(void* user, const mi_node* node, mi_inference* inference) {
  (void)user;
  mi_value_info x = {.struct_size = sizeof(x)};
  host->graph->describe_value(host->graph->input(node, 0), &x);
  return host->inference->set_output(inference, 0, x.dtype, x.rank, x.dims, NULL);
}

static mi_status create(void* user, const mi_node* node, void** plugin) {
  (void)user;
  const float lambda = *(const float*)host->graph->field(node, "lambda")->data;
  if (lambda < 0) {
    return host->fail(MI_INVALID_ARGUMENT, "lambda must not be negative");
  }

  hard_shrink* self = malloc(sizeof(*self));
  if (self == NULL) {
    return host->fail(MI_OUT_OF_MEMORY, "out of memory");
  }
  self->lambda = lambda;
  *plugin = self;
  return MI_OK;
}

static mi_status list_formats(void* plugin, const mi_node* node, mi_format_list* list) {
  (void)plugin;
  (void)node;
  const mi_dtype dtypes[] = {MI_FLOAT32, MI_FLOAT32};
  const mi_format format = {.struct_size = sizeof(format), .dtypes = dtypes};
  return host->plugin->add_format(list, &format);
}

static mi_status enqueue(void* plugin, void* state, const mi_call* call) {
  (void)state;
  const float lambda = ((const hard_shrink*)plugin)->lambda;
  const mi_tensor* input = call->inputs[0];
  const float* x = input->data;
  float* y = call->outputs[0]->data;

  int64_t size = 1;
  for (int32_t axis = 0; axis < input->rank; ++axis) {
    size *= input->dims[axis];
  }
  for (int64_t i = 0; i < size; ++i) {
    y[i] = -lambda <= x[i] && x[i] <= lambda ? 0 : x[i];
  }
  return MI_OK;
}

mi_status mini_infer_pack_init(const mi_host* table, mi_registrar* registrar) {
  /* Another registry may be running this pack's plugins, which read the pointer. */
  if (host != table) {
    host = table;
  }

  const float default_lambda = 0.5F;
  const mi_field lambda = {.struct_size = sizeof(lambda),
                           .type = MI_FIELD_FLOAT,
                           .name = "lambda",
                           .data = &default_lambda,
                           .count = 1};
  const mi_field* fields[] = {&lambda};

  const mi_schema schema = {.struct_size = sizeof(schema),
                            .domain = "custom",
                            .op_type = "HardShrink",
                            .first_version = 1,
                            .last_version = MI_UNBOUNDED,
                            .min_inputs = 1,
                            .max_inputs = 1,
                            .min_outputs = 1,
                            .max_outputs = 1,
                            .fields = fields,
                            .field_count = 1,
                            .infer = infer};

  const mi_creator creator = {.struct_size = sizeof(creator),
                              .domain = schema.domain,
                              .op_type = schema.op_type,
                              .first_version = schema.first_version,
                              .last_version = schema.last_version,
                              .device = "cpu",
                              .create = create,
                              .list_formats = list_formats,
                              .enqueue = enqueue,
                              .terminate = free};

  const mi_status status = host->register_schema(registrar, &schema);
  return status != MI_OK ? status : host->register_creator(registrar, &creator);
}
