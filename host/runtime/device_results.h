// Device memory for the results that a caller gets.
//
// A caller may let go of a result while a stream of its own is still reading it, as PyTorch does
// with a DLPack tensor. So such memory is used again only after the whole device has been waited
// for, and results gather for a while, so that one wait serves many.
#pragma once

#include "host/runtime/context_resources.h"

namespace mini_infer {

class DeviceResults {
 public:
  // `gathered_bytes` is how much may gather between two waits.
  explicit DeviceResults(size_t gathered_bytes) : gathered_bytes_(gathered_bytes) {}

  Storage acquire(ContextResources& resources, size_t bytes);

 private:
  void collect(ContextResources& resources);

  size_t gathered_bytes_;
  size_t block_bytes_ = 0;
  bool caller_keeps_them_ = false;

  std::vector<Storage> free_;
  std::vector<Storage> given_;          // Since the last wait.
  std::vector<Storage> given_earlier_;  // Still held at the last wait.
};

}  // namespace mini_infer
