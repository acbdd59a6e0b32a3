#pragma once

#include "mini_infer/core/storage.h"

namespace mini_infer {

constexpr size_t round_up_to_alignment(size_t bytes) {
  return (bytes + Allocator::kAlignment - 1) / Allocator::kAlignment * Allocator::kAlignment;
}

}  // namespace mini_infer
