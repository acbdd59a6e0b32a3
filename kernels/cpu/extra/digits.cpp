#include "kernels/cpu/extra/digits.h"

#include <bit>
#include <utility>

namespace mini_infer::cpu {
namespace {

int64_t bits_per_code(const DigitPacking& packing) {
  return static_cast<int64_t>(std::bit_width(packing.code_count - 1));
}

// Calls visit(digit_offset, digit_count, byte_of) for each group. byte_of(bit) gives the offset and
// the mask of one of its code's bits.
template <typename Visit>
void for_each_group(const DigitPacking& packing, const Visit& visit) {
  const AxisView& view = packing.digits;
  const int64_t word_bytes = packing.word_bytes;

  for (int64_t line = 0; line < view.outer * view.inner; ++line) {
    const auto offset_in = [&](int64_t length, int64_t index) {
      return (line / view.inner * length + index) * view.inner + line % view.inner;
    };
    for (int64_t first = 0; first < view.length; first += packing.group_size) {
      const auto byte_of = [&](int64_t bit) {
        const int64_t position = first / packing.group_size * bits_per_code(packing) + bit;
        const int64_t byte = position / 8;
        return std::pair(
            offset_in(packing.words, byte / word_bytes) * word_bytes + byte % word_bytes,
            static_cast<uint8_t>(1 << position % 8));
      };
      visit(offset_in(view.length, first), std::min(packing.group_size, view.length - first),
            byte_of);
    }
  }
}

}  // namespace

std::optional<uint64_t> pack_digits(const DigitPacking& packing, const uint8_t* digits,
                                    uint8_t* words) {
  std::optional<uint64_t> invalid;
  for_each_group(packing, [&](int64_t offset, int64_t count, const auto& byte_of) {
    uint64_t number = 0;
    for (int64_t i = count - 1; i >= 0; --i) {
      const uint8_t digit = digits[offset + i * packing.digits.inner];
      if (digit >= packing.radix) {
        invalid = digit;
        return;
      }
      number = number * packing.radix + digit;
    }
    for (; number != 0; number &= number - 1) {
      const auto [byte, mask] = byte_of(std::countr_zero(number));
      words[byte] |= mask;
    }
  });
  return invalid;
}

std::optional<uint64_t> unpack_digits(const DigitPacking& packing, const uint8_t* words,
                                      uint8_t* digits) {
  std::optional<uint64_t> invalid;
  for_each_group(packing, [&](int64_t offset, int64_t count, const auto& byte_of) {
    uint64_t number = 0;
    for (int64_t bit = bits_per_code(packing) - 1; bit >= 0; --bit) {
      const auto [byte, mask] = byte_of(bit);
      number = 2 * number + ((words[byte] & mask) != 0 ? 1 : 0);
    }
    if (number >= packing.code_count) {
      invalid = number;
    }
    for (int64_t i = 0; i < count; ++i, number /= packing.radix) {
      digits[offset + i * packing.digits.inner] = static_cast<uint8_t>(number % packing.radix);
    }
  });
  return invalid;
}

}  // namespace mini_infer::cpu
