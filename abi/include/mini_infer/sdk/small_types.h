// Single elements of the types that C++ lacks: integers of 2 and 4 bits, and floats of 4 and 8.
// An element's code is its bits, as a number.
#pragma once

#include <cmath>
#include <cstring>

#include "mini_infer/sdk/types.h"

namespace mini_infer::sdk {

constexpr bool is_small(DataType type) {
  return is_opt_in(type) && !type_storage(type).is_boxed;
}

inline unsigned read_code(DataType type, const void* data, size_t index) {
  const size_t bits = type_storage(type).bits;
  const unsigned byte = static_cast<const uint8_t*>(data)[index * bits / 8];
  return byte >> (index * bits % 8) & ((1U << bits) - 1);
}

// Leaves the byte's other elements as they are.
inline void write_code(DataType type, void* data, size_t index, unsigned code) {
  const size_t bits = type_storage(type).bits;
  const size_t shift = index * bits % 8;
  const unsigned mask = ((1U << bits) - 1) << shift;

  uint8_t& byte = static_cast<uint8_t*>(data)[index * bits / 8];
  byte = static_cast<uint8_t>((byte & ~mask) | (code << shift & mask));
}

namespace detail {

inline float small_float(unsigned code, int exponent_bits, int fraction_bits, int bias) {
  const int one = 1 << fraction_bits;
  const int fraction = static_cast<int>(code) % one;
  const int exponent = static_cast<int>(code) / one % (1 << exponent_bits);

  const int significand = exponent == 0 ? 2 * fraction : one + fraction;
  const float size = std::ldexp(static_cast<float>(significand), exponent - bias - fraction_bits);
  return code >> (exponent_bits + fraction_bits) != 0 ? -size : size;
}

}  // namespace detail

// A float holds every one of them exactly.
inline float value_of_code(DataType type, unsigned code) {
  const unsigned without_sign = code & 0x7f;

  switch (type) {
    case DataType::kFloat8E4M3FN:
      return without_sign == 0x7f ? NAN : detail::small_float(code, 4, 3, 7);
    case DataType::kFloat8E4M3FNUZ:
      return code == 0x80 ? NAN : detail::small_float(code, 4, 3, 8);
    case DataType::kFloat8E5M2:
      if (without_sign == 0x7c) {
        return code == without_sign ? INFINITY : -INFINITY;
      }
      return without_sign > 0x7c ? NAN : detail::small_float(code, 5, 2, 15);
    case DataType::kFloat8E5M2FNUZ:
      return code == 0x80 ? NAN : detail::small_float(code, 5, 2, 16);
    case DataType::kFloat8E8M0:
      return code == 0xff ? NAN : std::ldexp(1.0F, static_cast<int>(code) - 127);
    case DataType::kFloat4E2M1:
      return detail::small_float(code, 2, 1, 1);
    case DataType::kInt4:
      return static_cast<float>(static_cast<int>(code ^ 8) - 8);
    case DataType::kInt2:
      return static_cast<float>(static_cast<int>(code ^ 2) - 2);
    default:
      return static_cast<float>(code);
  }
}

inline float read_small(DataType type, const void* data, size_t index) {
  return value_of_code(type, read_code(type, data, index));
}

// For any type that is not boxed. The positions count elements.
inline void copy_elements(DataType type, const void* source, size_t from, void* destination,
                          size_t to, size_t count) {
  if (type_storage(type).block > 1) {
    for (size_t index = 0; index < count; ++index) {
      write_code(type, destination, to + index, read_code(type, source, from + index));
    }
  } else if (count > 0) {
    const size_t size = size_of(type);
    std::memcpy(static_cast<char*>(destination) + to * size,
                static_cast<const char*>(source) + from * size, count * size);
  }
}

}  // namespace mini_infer::sdk
