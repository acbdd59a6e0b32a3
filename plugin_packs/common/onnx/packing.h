// Pack and Unpack: along an axis, groups of small digits become codes in a stream of bits.
#pragma once

#include <bit>

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

struct DigitCode {
  uint64_t radix = 2;
  int64_t digits = 1;
  uint64_t limit = 2;  // radix to the power of digits

  int64_t bits() const { return std::bit_width(limit - 1); }

  Dim words_for(Dim count, DataType word) const {
    return ceil_divide(ceil_divide(count, digits) * bits(),
                       8 * static_cast<int64_t>(size_of(word)));
  }
};

struct PackingParam {
  std::optional<int64_t> bits;
  std::optional<int64_t> radix;
  std::optional<int64_t> group_size;
  int64_t axis = -1;
  int64_t output_type = MI_UINT8;

  void fields(Fields& field) {
    field("bits", bits);
    field("radix", radix);
    field("group_size", group_size);
    field("axis", axis);
    field("output_type", output_type);
  }

  DigitCode code() const {
    require(bits ? !radix && !group_size : radix && group_size,
            "it needs either bits, or radix and group_size");
    require(bits.value_or(1) >= 1 && bits.value_or(1) <= 8, "bits must be from 1 to 8");
    DigitCode code{static_cast<uint64_t>(radix.value_or(1 << bits.value_or(0))),
                   group_size.value_or(1), 1};
    require(code.radix >= 2 && code.radix <= 256 && code.digits >= 1,
            "radix must be from 2 to 256, and group_size positive");

    for (int64_t digit = 0; digit < code.digits; ++digit) {
      require(code.limit <= INT64_MAX / code.radix, "a group's code does not fit in int64");
      code.limit *= code.radix;
    }
    return code;
  }
};

}  // namespace mini_infer::onnx_ops
