// The CPU as a back end. Its work is done when a call returns, so its stream is nothing.
#include <chrono>
#include <fstream>

#include "host/backends/device_backend.h"
#include "host/backends/processor_name.h"
#include "host/core/abi_bridge.h"

namespace mini_infer {
namespace {

using Clock = std::chrono::steady_clock;

mi_status open(int32_t id, void** /*device*/) {
  return id == 0 ? MI_OK : set_last_error(MI_INVALID_ARGUMENT, "there is only one CPU device");
}

// Not a local static: a child that was forked during its first use would wait for it for ever.
const std::string this_processor = processor_name(std::ifstream("/proc/cpuinfo"));

const char* describe(void* /*device*/) {
  return this_processor.c_str();
}

mi_status allocate(void* /*device*/, mi_memory /*memory*/, uint64_t bytes, void** data) {
  return guarded([&] { *data = Allocator::host()->allocate(bytes).value(); });
}

void deallocate(void* /*device*/, mi_memory /*memory*/, void* data) {
  Allocator::host()->deallocate(data);
}

mi_status copy(void* /*stream*/, mi_direction /*direction*/, void* destination, const void* source,
               uint64_t bytes) {
  std::memmove(destination, source, bytes);
  return MI_OK;
}

mi_status fill(void* /*stream*/, void* destination, uint8_t byte, uint64_t bytes) {
  std::memset(destination, byte, bytes);
  return MI_OK;
}

mi_status get_handle(void* /*stream*/, const char* name, int32_t /*version*/, void** /*handle*/) {
  return guarded([&] { fail(StatusCode::kNotImplemented, "the CPU has no handle '{}'", name); });
}

mi_status record_event(void* /*stream*/, void** event) {
  return guarded([&] { *event = new Clock::time_point(Clock::now()); });
}

mi_status seconds_between(void* start, void* stop, double* seconds) {
  const auto time_of = [](void* event) { return *static_cast<Clock::time_point*>(event); };
  *seconds = std::chrono::duration<double>(time_of(stop) - time_of(start)).count();
  return MI_OK;
}

void destroy_event(void* event) {
  delete static_cast<Clock::time_point*>(event);
}

template <class... Arguments>
mi_status succeed(Arguments... /*unused*/) {
  return MI_OK;
}

void do_nothing(void* /*object*/) {}

}  // namespace

const mi_backend& cpu_backend_table() {
  static constexpr mi_backend kTable = {.struct_size = sizeof(mi_backend),
                                        .device_type = "cpu",
                                        .open = open,
                                        .close = do_nothing,
                                        .describe = describe,
                                        .activate = succeed,
                                        .allocate = allocate,
                                        .deallocate = deallocate,
                                        .create_stream = succeed,
                                        .destroy_stream = do_nothing,
                                        .copy = copy,
                                        .fill = fill,
                                        .synchronize = succeed,
                                        .get_handle = get_handle,
                                        .record_event = record_event,
                                        .seconds_between = seconds_between,
                                        .destroy_event = destroy_event};
  return kTable;
}

}  // namespace mini_infer
