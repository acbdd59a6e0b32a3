/* A pack is a shared library with a manifest and one exported function. */
#ifndef MINI_INFER_ABI_PACK_H
#define MINI_INFER_ABI_PACK_H

#include "mini_infer/abi/plugin.h"
#include "mini_infer/abi/schema.h"

/* A host loads every pack of its own major version, whatever the minor one. */
enum { MI_ABI_MAJOR = 1, MI_ABI_MINOR = 1 };

/* Where two packs implement a node, the higher rank is asked first. */
enum { MI_RANK_STOCK = -100, MI_RANK_DEFAULT = 0 };

/* Stored in an ELF note, so that the host reads it without loading the pack or its libraries. */
typedef struct mi_manifest {
  uint32_t struct_size;
  uint32_t abi_major;
  uint32_t abi_minor;
  int32_t rank;
  char version[32];
  char device[32]; /* The pack loads only for runs on this device; "cpu" loads for all. */
  char needs[256]; /* The packs to load with it, separated by commas. */
} mi_manifest;

#define MI_NOTE_OWNER "Mini-Infer"

/* The ELF note, which MI_DEFINE_MANIFEST writes. */
typedef struct mi_manifest_note {
  uint32_t owner_size;
  uint32_t manifest_size;
  uint32_t type;
  char owner[12];
  mi_manifest manifest;
} mi_manifest_note;

#define MI_DEFINE_MANIFEST(version, device, needs, rank)                 \
  static const mi_manifest_note mi_the_manifest                          \
      __attribute__((section(".note.mini_infer"), aligned(4), used)) = { \
          sizeof(MI_NOTE_OWNER),                                         \
          sizeof(mi_manifest),                                           \
          1,                                                             \
          MI_NOTE_OWNER,                                                 \
          {sizeof(mi_manifest), MI_ABI_MAJOR, MI_ABI_MINOR, rank, version, device, needs}}

typedef int32_t mi_log_level;
enum { MI_LOG_DEBUG = 0, MI_LOG_INFO = 1, MI_LOG_WARNING = 2, MI_LOG_ERROR = 3 };

/* It and its tables live as long as the process. */
typedef struct mi_host {
  uint32_t struct_size;
  const mi_graph_api* graph;
  const mi_inference_api* inference;
  const mi_plugin_api* plugin;

  /* [any] One of the tables in ext/, or NULL if this host lacks it. */
  const void* (*extension)(const char* name, int32_t version);

  /* [any] Keeps the message for this thread and returns the status. The host adds the names of
   * the pack and the node. */
  mi_status (*fail)(mi_status status, const char* message);

  /* [any] This thread's last message, valid until its next failure. */
  const char* (*last_error)(void);

  /* [any] */
  void (*log)(mi_log_level level, const char* message);

  /* [load] These copy their argument and all that it points to, except user. */
  mi_status (*register_schema)(mi_registrar* registrar, const mi_schema* schema);
  mi_status (*register_creator)(mi_registrar* registrar, const mi_creator* creator);

  /* [load] A creator whose plugins change a tensor's layout or float type; its operator's name is
   * only a label. Its node has one input and one output, with the two types, and the host looks
   * among its formats for the two layouts. Where the precision made the type narrower, a finite
   * value that does not fit must saturate. */
  mi_status (*register_converter)(mi_registrar* registrar, const mi_creator* creator);
} mi_host;

#ifdef __cplusplus
extern "C" {
#endif

/* [load] Called once for each registry that loads the pack. If it fails, nothing is registered. */
__attribute__((visibility("default"))) mi_status mini_infer_pack_init(const mi_host* host,
                                                                      mi_registrar* registrar);

#ifdef __cplusplus
}
#endif

#endif
