// What all the work of one context shares, the bodies of its loops included.
#pragma once

#include <array>

#include "host/planner/program.h"

namespace mini_infer {

class ContextResources {
 public:
  explicit ContextResources(const Program& program);

  Stream& stream() { return stream_; }
  uint64_t& seed() { return seed_; }

  // Host memory is pinned if the plan has a device.
  Storage allocate(size_t bytes, bool on_device) const;

  // The plan's weights, and what this context holds.
  const MemoryBudget& budget() const { return budget_; }

  // Queued if either is on the device, and otherwise done at once.
  void copy(const Storage& destination, const Storage& source, size_t bytes);

  void check_cancelled() const {
    if (is_cancelled && is_cancelled()) {
      fail(StatusCode::kCancelled, "the run was cancelled");
    }
  }

  // Waits, if an asynchronous run may still be reading the host memory that this one will write.
  void finish_earlier_run();

  std::function<bool()> is_cancelled;
  bool has_earlier_run = false;
  RunReport report;

 private:
  std::shared_ptr<Allocator> host_memory_;
  std::shared_ptr<Allocator> device_memory_;
  MemoryBudget budget_;
  MemoryBudget::Charge weights_;
  Stream stream_;
  uint64_t seed_;
};

// Memory that one run after another uses, unless somebody still holds what the last one wrote.
class Buffer {
 public:
  const Storage& acquire(ContextResources& resources, size_t bytes, bool on_device);

 private:
  // Only the buffer holds the charge, so outputs that a caller collects do not count.
  struct Block {
    Storage storage;
    MemoryBudget::Charge charge;

    void renew(const ContextResources& resources, size_t bytes, bool on_device);
  };

  // A caller usually lets go of one run's outputs only when it has the next one's.
  std::array<Block, 2> blocks_;
};

inline bool is_on_device(const Storage& storage) {
  return !storage.device().is_cpu();
}

}  // namespace mini_infer
