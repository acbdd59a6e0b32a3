#pragma once

#include <optional>

#include "kernels/cpu/basic/normalize.h"

namespace mini_infer::cpu {

// Along an axis, each group of digits is one number, whose bits follow those of the group before.
struct DigitPacking {
  AxisView digits;
  int64_t words = 0;  // along the same axis; they are little-endian
  int64_t word_bytes = 1;
  uint64_t radix = 2;
  int64_t group_size = 1;
  uint64_t code_count = 2;  // radix to the power of group_size
};

// The words must start as zeros. Returns a digit that the radix lacks, if there is one.
std::optional<uint64_t> pack_digits(const DigitPacking& packing, const uint8_t* digits,
                                    uint8_t* words);

// Returns a code that stands for no group, if there is one.
std::optional<uint64_t> unpack_digits(const DigitPacking& packing, const uint8_t* words,
                                      uint8_t* digits);

}  // namespace mini_infer::cpu
