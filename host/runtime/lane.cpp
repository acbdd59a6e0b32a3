#include "host/runtime/lane.h"

#include <unistd.h>

#include <atomic>

namespace mini_infer {
namespace {

uint64_t fresh_seed() {
  uint64_t seed = 0;
  if (getentropy(&seed, sizeof(seed)) != 0) {
    fail(StatusCode::kRuntime, "the system gives no random seed: set one in the config");
  }
  return seed;
}

}  // namespace

Lane::Lane(const Program& program)
    : host_memory_(program.config.device.is_cpu() ? Allocator::host()
                                                  : program.backend->pinned_allocator()),
      device_memory_(program.backend),
      memory_limit_(program.config.memory_limit),
      weight_bytes_(memory_limit_ > 0 ? program.weight_bytes() : 0),
      stream_(*program.backend),
      seed_(program.config.seed ? *program.config.seed : fresh_seed()) {}

Storage Lane::allocate(size_t bytes, bool on_device) const {
  return Storage::allocate(bytes, on_device ? device_memory_ : host_memory_).value();
}

void Lane::check_memory_limit(size_t bytes) const {
  if (memory_limit_ > 0 && weight_bytes_ + bytes > memory_limit_) {
    fail(StatusCode::kOutOfMemory,
         "this run needs {} bytes beside the weights' {}, and memory_limit is {}", bytes,
         weight_bytes_, memory_limit_);
  }
}

void Lane::copy(const Storage& destination, const Storage& source, size_t bytes) {
  if (is_on_device(source) || is_on_device(destination)) {
    stream_.copy(destination.data(), source.data(), bytes,
                 direction_between(is_on_device(source), is_on_device(destination)));
  } else if (bytes > 0) {
    std::memmove(destination.data(), source.data(), bytes);
  }
}

void Lane::finish_earlier_run() {
  if (std::exchange(has_earlier_run, false)) {
    stream_.synchronize();
  }
}

const Storage& Buffer::acquire(Lane& lane, size_t bytes, bool on_device) {
  for (Storage& storage : storages_) {
    if (!storage.is_unique()) {
      continue;
    }

    // The last holder may have let go on another thread.
    std::atomic_thread_fence(std::memory_order_acquire);
    if (storage.bytes() < bytes) {
      // Sizes that creep up, as a key-value cache's do, must not allocate at every run.
      const size_t larger = std::max(bytes, storage.bytes() + storage.bytes() / 4);
      lane.stream().synchronize();
      storage = Storage();
      storage = lane.allocate(larger, on_device);
    }
    return storage;
  }

  storages_[1] = std::exchange(storages_[0], lane.allocate(bytes, on_device));
  return storages_[0];
}

}  // namespace mini_infer
