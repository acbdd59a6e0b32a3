// The two 16-bit floats, as storage. They turn into float for arithmetic, and round to even.
#pragma once

#include <cstdint>
#include <cstring>

namespace mini_infer::sdk {
namespace detail {

template <class To, class From>
To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

}  // namespace detail

// IEEE 754's 16-bit float. It converts to and from float, in which all arithmetic is done.
struct Half {
  static constexpr float kMax = 65504.0F;

  uint16_t bits;

  Half() = default;

  Half(float value) {
    const auto word = detail::bit_cast<uint32_t>(value);
    const uint32_t sign = (word >> 16) & 0x8000;
    const uint32_t magnitude = word & 0x7fffffff;

    uint32_t result = 0;
    if (magnitude > 0x7f800000) {
      result = 0x7e00;
    } else if (magnitude >= 0x47800000) {
      result = 0x7c00;
    } else if (magnitude < 0x38800000) {
      // Beside 0.5, a float's last bit is worth one subnormal step, so the addition rounds.
      result = detail::bit_cast<uint32_t>(detail::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000;
    } else {
      result = (magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    }
    bits = static_cast<uint16_t>(sign | result);
  }

  operator float() const {
    const uint32_t sign = static_cast<uint32_t>(bits & 0x8000) << 16;
    const uint32_t magnitude = bits & 0x7fff;

    uint32_t result = 0;
    if (magnitude >= 0x7c00) {
      result = (magnitude << 13) | 0x7f800000;
    } else if (magnitude < 0x400) {
      result = detail::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    } else {
      result = (magnitude << 13) + 0x38000000;
    }
    return detail::bit_cast<float>(sign | result);
  }
};

// A float's upper 16 bits, so with its range. It converts as Half does.
struct BFloat16 {
  static constexpr float kMax = 0x1.fep127F;

  uint16_t bits;

  BFloat16() = default;

  BFloat16(float value) {
    const auto word = detail::bit_cast<uint32_t>(value);
    const bool is_nan = (word & 0x7fffffff) > 0x7f800000;
    const uint32_t rounded = is_nan ? word | 0x400000 : word + 0x7fff + ((word >> 16) & 1);
    bits = static_cast<uint16_t>(rounded >> 16);
  }

  operator float() const { return detail::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }
};

}  // namespace mini_infer::sdk
