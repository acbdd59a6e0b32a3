/* Extension: a device with memory of its own. */
#ifndef MINI_INFER_ABI_EXT_BACKEND_H
#define MINI_INFER_ABI_EXT_BACKEND_H

#include "mini_infer/abi/base.h"

#define MI_EXT_BACKEND "mini_infer.backend"
enum { MI_EXT_BACKEND_VERSION = 1 };

typedef int32_t mi_memory;
enum { MI_MEMORY_DEVICE = 0, MI_MEMORY_PINNED = 1 /* Host memory for asynchronous copies. */ };

typedef int32_t mi_direction;
enum { MI_HOST_TO_DEVICE = 0, MI_DEVICE_TO_HOST = 1, MI_DEVICE_TO_DEVICE = 2 };

/* All of these are [any], but a stream, with its events and recordings, is used by one thread at
 * a time. Each object lives until the call that destroys it; the device is closed last. */
typedef struct mi_backend {
  uint32_t struct_size;
  const char* device_type;

  /* A failure says what is missing: the driver, or a device with this number. */
  mi_status (*open)(int32_t id, void** device);
  void (*close)(void* device);

  /* Names the hardware and the libraries' versions; timed tactics are cached under it. The text
   * lives as long as the device. */
  const char* (*describe)(void* device);

  /* Called on a thread before it uses one of the device's streams or plugins. See deactivate. */
  mi_status (*activate)(void* device);

  /* Aligned to 256 bytes, and never of size 0. Work that still uses memory, on any of the device's
   * streams or a user's, must end before that memory is handed out again. */
  mi_status (*allocate)(void* device, mi_memory memory, uint64_t bytes, void** data);
  void (*deallocate)(void* device, mi_memory memory, void* data);

  mi_status (*create_stream)(void* device, void** stream);
  void (*destroy_stream)(void* stream);

  /* These two queue their work. Host memory must stay as it is until the stream has finished. */
  mi_status (*copy)(void* stream, mi_direction direction, void* destination, const void* source,
                    uint64_t bytes);
  mi_status (*fill)(void* stream, void* destination, uint8_t byte, uint64_t bytes);

  /* Waits for the stream, and reports any fault in the work that was queued on it. */
  mi_status (*synchronize)(void* stream);

  /* Serves mi_plugin_api.get_handle. Make each on first use. */
  mi_status (*get_handle)(void* stream, const char* name, int32_t major_version, void** handle);

  /* Queues a new event. seconds_between is called only once the stream has passed both. */
  mi_status (*record_event)(void* stream, void** event);
  mi_status (*seconds_between)(void* start, void* stop, double* seconds);
  void (*destroy_event)(void* event);

  /* Optional, all four or none. Work queued between begin and end is recorded and not run. After
   * a begin that succeeded end is always called, and must leave the stream usable. */
  mi_status (*begin_recording)(void* stream);
  mi_status (*end_recording)(void* stream, void** recording);
  mi_status (*replay)(void* stream, void* recording);
  void (*destroy_recording)(void* recording);

  /* Optional, both or neither. `native` is a user's stream in the device's own API, such as a
   * cudaStream_t. Later work on the one waits for earlier work on the other; the host does not. */
  mi_status (*wait_for_native)(void* stream, void* native);
  mi_status (*make_native_wait)(void* stream, void* native);

  /* Optional, both or neither. They name a step's work for the device's own profiler. */
  void (*begin_range)(void* stream, const char* name);
  void (*end_range)(void* stream);

  /* Optional. Says 0 if the stream must not record, although the back end has the callbacks. */
  int32_t (*can_record)(void* stream);

  /* Optional. Gives the thread back as the last activate that succeeded on it found it. */
  void (*deactivate)(void* device);

  /* Optional, both or neither, for a device whose work can fail without stopping. They serve a user
   * who waits on a native stream, and so never hears from synchronize.
   *
   * has_fault says, without waiting, whether synchronize has a fault to report already.
   * spoil_on_fault queues work that sets every bit of a result if the stream has one by then. Host
   * memory that the device cannot reach is left alone: a copy to it has already been waited for. */
  int32_t (*has_fault)(void* stream);
  mi_status (*spoil_on_fault)(void* stream, void* data, uint64_t bytes);

  /* Optional, since ABI 1.1. It divides a recording into tasks, numbered from 0, which lets
   * independent ones run side by side. What is queued from now until the next call is one task. It
   * need wait only for the listed tasks, and so for those that they wait for. The first call comes
   * before any work, or else there is none. A replay is over when all of its tasks are. */
  mi_status (*begin_task)(void* stream, int32_t count, const int32_t* earlier_tasks);

  /* Optional, since ABI 1.1. Later work on the stream waits for earlier work on another of the
   * device's streams; the host does not. Neither is recording. */
  mi_status (*wait_for_stream)(void* stream, void* other);
} mi_backend;

/* For use in a pack's entry point. */
typedef struct mi_backend_api {
  uint32_t struct_size;

  /* [load] Copies its argument. */
  mi_status (*register_backend)(mi_registrar* registrar, const mi_backend* backend);
} mi_backend_api;

#endif
