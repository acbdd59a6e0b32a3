/* A creator implements a schema on one device. A plugin is what it creates for one node:
 *
 *   create -> list_formats -> list_tactics -> initialize        once, for the plan
 *     -> clone                                                  for each context
 *       -> configure -> enqueue, enqueue, ... -> release_state  for each set of shapes
 *   terminate                                                   for the plugin and for each clone
 */
#ifndef MINI_INFER_ABI_PLUGIN_H
#define MINI_INFER_ABI_PLUGIN_H

#include "mini_infer/abi/graph.h"

typedef struct mi_format_list mi_format_list;
typedef struct mi_tactic_list mi_tactic_list;
typedef struct mi_state_writer mi_state_writer;

enum {
  /* The input stays in host memory. Its data is already there in configure if the shapes alone
   * decide it, and always there in enqueue. */
  MI_PORT_HOST = 1,
  /* The input is a constant that the plugin reads only through ext/weights.h. Its data is NULL. */
  MI_PORT_PACKED = 2
};

/* One way to run a node. Each array has an entry for each input, then for each output. A value
 * keeps the model's type, but float32 may become the precision's 16-bit type, and a 16-bit float
 * may become float32. The host converts between neighbours. */
typedef struct mi_format {
  uint32_t struct_size;
  float cost; /* The slowdown against the best format, in passes over the node's tensors. */
  const mi_dtype* dtypes;
  const char* const* layouts; /* NULL if all are linear. */
  const uint32_t* flags;      /* NULL if none has any. */
} mi_format;

/* The tensors are in the chosen format, and NULL where the node leaves one out. Outputs, workspace
 * and most inputs have their data in enqueue only. The host's services need this very pointer. */
typedef struct mi_call {
  uint32_t struct_size;
  int32_t input_count;
  int32_t output_count;
  int32_t thread_count;
  const mi_tensor* const* inputs;
  const mi_tensor* const* outputs;
  void* workspace;    /* On the device, aligned to 64 bytes (256 off the CPU). Not kept. */
  void* stream;       /* The back end's stream, NULL on the CPU. */
  const char* tactic; /* The fastest at the shapes that initialize saw; "" if none was timed. */
  mi_precision precision;

  /* In initialize, for a plan that is read from a file: what serialize wrote. Else empty. */
  const void* saved_state;
  uint64_t saved_state_bytes;
} mi_call;

enum {
  /* enqueue only queues work on the stream, so it may be recorded once and replayed. */
  MI_CREATOR_RECORDABLE = 1,
  /* configure uses ext/weights.h too, so the host keeps a way back to the original constants. */
  MI_CREATOR_PACKS_LATE = 2,
  /* It is asked for quantised nodes too, and honours their tensors' quantization. */
  MI_CREATOR_QUANTIZED = 4,
  /* It is asked for nodes with sequences or optionals too: see ext/containers.h. */
  MI_CREATOR_CONTAINERS = 8,
  /* Since ABI 1.1. Its queued work shares no memory with other plugins', apart from its tensors and
   * its workspace. So a recording may run it beside the steps that it does not depend on. */
  MI_CREATOR_CONCURRENT = 16
};

/* Only create, list_formats and enqueue are required. */
typedef struct mi_creator {
  uint32_t struct_size;
  uint32_t flags;
  const char* domain;
  const char* op_type;
  int32_t first_version;
  int32_t last_version;
  const char* device;
  void* user; /* Lives as long as the pack. */

  /* [plan] Reads the node, or returns MI_DECLINED, through mi_host.fail if there is a reason to
   * give. Keep it cheap: it is also how the host asks whether a node is supported. */
  mi_status (*create)(void* user, const mi_node* node, void** plugin);

  /* [plan] Calls add_format for each format, the best first. Listing none declines. */
  mi_status (*list_formats)(void* plugin, const mi_node* node, mi_format_list* list);

  /* [plan] Calls add_tactic for each way worth timing at these shapes. The host times each on a
   * plugin of its own and caches the winner's name, so names must be stable. */
  mi_status (*list_tactics)(void* plugin, const mi_call* call, mi_tactic_list* list);

  /* [plan] Packs weights. The dims are those to tune for, and -1 where nothing says. */
  mi_status (*initialize)(void* plugin, const mi_call* call);

  /* [any] Copies an initialised plugin. Without it, all contexts share the one. */
  mi_status (*clone)(const void* plugin, void** clone);

  /* [run] Prepares for these shapes. The host keeps the states of several recent shapes. */
  mi_status (*configure)(void* plugin, const mi_call* call, void** state);

  /* [run] Computes, or queues the work on the stream. Addresses may differ from call to call.
   * Neither configure nor enqueue is called when every output is empty. */
  mi_status (*enqueue)(void* plugin, void* state, const mi_call* call);

  /* [any] Both are called once the stream has finished with their argument. */
  void (*release_state)(void* plugin, void* state);
  void (*terminate)(void* plugin);

  /* [plan] Calls write_state with what initialize has worked out and would rather not work out
   * again. Only this build of the pack, on this kind of device, gets it back. Fields, the tactic
   * and packed weights are the host's to save. */
  mi_status (*serialize)(const void* plugin, mi_state_writer* writer);
} mi_creator;

typedef int32_t mi_alias;
enum {
  /* The only output is the input's bytes. Where the host shares them, it skips enqueue. */
  MI_ALIAS_VIEW = 0,
  /* The output may overwrite the input, which has the same size. */
  MI_ALIAS_IN_PLACE = 1,
  /* The input may already lie in the output, at a byte offset. Compare addresses to know. */
  MI_ALIAS_PART = 2
};

/* For use inside a plugin's callbacks, on their thread. */
typedef struct mi_plugin_api {
  uint32_t struct_size;

  mi_status (*add_format)(mi_format_list* list, const mi_format* format);
  mi_status (*add_tactic)(mi_tactic_list* list, const char* name);

  /* In configure. An alias is an offer: enqueue must be right whether or not it is taken. */
  mi_status (*reserve_workspace)(const mi_call* call, uint64_t bytes);
  mi_status (*declare_alias)(const mi_call* call, mi_alias alias, int32_t input, int32_t output,
                             uint64_t offset);

  /* In enqueue, for an output with dims of -1 or MI_LATE_RANK: sets them, and so its data. */
  mi_status (*allocate_output)(const mi_call* call, int32_t output, int32_t rank,
                               const int64_t* dims);

  /* Runs the tasks on the host's threads and waits. worker < thread_count, and no two tasks run
   * at once with the same one. Each worker starts on a contiguous share, then helps others. */
  void (*parallel_for)(const mi_call* call, int64_t task_count,
                       void (*task)(void* user, int64_t index, int32_t worker), void* user);

  /* One of the back end's own handles, bound to the call's stream and living as long. */
  mi_status (*get_handle)(const mi_call* call, const char* name, int32_t major_version,
                          void** handle);

  /* In serialize. Appends a copy of the bytes. */
  mi_status (*write_state)(mi_state_writer* writer, const void* data, uint64_t bytes);

  /* In enqueue, unless it is recorded. New at each call, and decided by the user's seed if any. */
  uint64_t (*random_seed)(const mi_call* call);
} mi_plugin_api;

#endif
