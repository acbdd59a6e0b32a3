#include "host/runtime/device_results.h"

namespace mini_infer {

Storage DeviceResults::acquire(ContextResources& resources, size_t bytes) {
  constexpr size_t kMostGathered = 64;

  // Sizes that creep up, as a key-value cache's do, must not allocate at every run.
  if (bytes > block_bytes_) {
    block_bytes_ = std::max(bytes, block_bytes_ + block_bytes_ / 4);
    free_.clear();
  }

  const size_t gathered = given_.size() * block_bytes_;
  if (free_.empty() && !given_.empty() &&
      (given_.size() >= kMostGathered || gathered >= gathered_bytes_ ||
       !resources.budget().has_room(gathered + block_bytes_))) {
    collect(resources);
  }

  if (free_.empty()) {
    resources.budget().require_room(bytes);
    return given_.emplace_back(resources.allocate(caller_keeps_them_ ? bytes : block_bytes_, true));
  }
  given_.push_back(std::move(free_.back()));
  free_.pop_back();
  return given_.back();
}

void DeviceResults::collect(ContextResources& resources) {
  const auto is_held = [](const Storage& block) { return !block.is_unique(); };

  std::vector<Storage> held;
  for (Storage& block : std::exchange(given_, {})) {
    (is_held(block) ? held : free_).push_back(std::move(block));
  }

  // What is held for a second time is left to the caller.
  std::erase_if(given_earlier_, is_held);
  std::ranges::move(given_earlier_, std::back_inserter(free_));
  given_earlier_ = std::move(held);

  caller_keeps_them_ = free_.empty();
  std::erase_if(free_, [&](const Storage& block) { return block.bytes() < block_bytes_; });

  // Freeing device memory waits for every stream of the device, and is the one way to do so that
  // leaves a neighbour's recording alone.
  if (!free_.empty()) {
    const Status waited = capture([&] { resources.allocate(1, true); });
    if (!waited.ok()) {
      free_.clear();
    }
  }
}

}  // namespace mini_infer
