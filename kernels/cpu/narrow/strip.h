// The micro-kernel of the integer products. It is Strip's, in words rather than floats, and leaves
// the epilogue to finish_sums.
#pragma once

#include <span>

#include "kernels/cpu/narrow/encoding.h"

namespace mini_infer::cpu {

struct NarrowStrip {
  Encoding encoding = Encoding::kInt16Pairs;
  std::span<const std::byte* const> rows;
  std::span<const int64_t> segment_offsets;  // in elements
  int64_t shift = 0;                         // added to every offset
  int64_t segment_words = 0;

  const uint32_t* panel = nullptr;
  int64_t columns = 0;  // a whole number of vectors

  float* sums = nullptr;  // with the bits of int32s
  int64_t sums_stride = 0;

  std::span<const uint32_t> upcoming;
};

void multiply_narrow_strip(const NarrowStrip& strip);

}  // namespace mini_infer::cpu
