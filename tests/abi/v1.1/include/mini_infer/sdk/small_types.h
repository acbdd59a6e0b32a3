// Single elements of the types that C++ lacks: integers of 2 and 4 bits, and floats of 4 and 8.
// An element's code is its bits, as a number.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "mini_infer/sdk/types.h"

namespace mini_infer::sdk {

constexpr bool is_small_integer(DataType type) {
  return type == DataType::kInt4 || type == DataType::kUInt4 || type == DataType::kInt2 ||
         type == DataType::kUInt2;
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

// The codes are those of a positive number. Without infinities, `overflow` is a NaN.
struct SmallFloat {
  int fraction_bits;
  int bias;
  unsigned sign;
  unsigned largest;
  unsigned overflow;
  unsigned nan;

  // Where the NaN takes the place of the negative zero.
  constexpr bool has_unsigned_zero() const { return nan == sign; }
};

constexpr SmallFloat small_float(DataType type) {
  switch (type) {
    case DataType::kFloat8E4M3FN:
      return {3, 7, 0x80, 0x7e, 0x7f, 0x7f};
    case DataType::kFloat8E4M3FNUZ:
      return {3, 8, 0x80, 0x7f, 0x80, 0x80};
    case DataType::kFloat8E5M2:
      return {2, 15, 0x80, 0x7b, 0x7c, 0x7e};
    case DataType::kFloat8E5M2FNUZ:
      return {2, 16, 0x80, 0x7f, 0x80, 0x80};
    default:  // float4e2m1, which has only finite numbers.
      return {1, 1, 0x8, 0x7, 0x7, 0x0};
  }
}

inline float value_of_float_code(SmallFloat format, unsigned code) {
  if (code == format.nan && format.has_unsigned_zero()) {
    return NAN;
  }

  const unsigned magnitude = code & ~format.sign;
  const unsigned one = 1U << format.fraction_bits;
  const auto exponent = static_cast<int>(magnitude / one);
  const unsigned significand = exponent == 0 ? 2 * magnitude : one + magnitude % one;
  float size =
      std::ldexp(static_cast<float>(significand), exponent - format.bias - format.fraction_bits);

  if (magnitude > format.largest) {
    size = magnitude == format.overflow && magnitude != format.nan ? INFINITY : NAN;
  }
  return (code & format.sign) != 0 ? -size : size;
}

inline unsigned code_of_float(SmallFloat format, double value, bool saturates) {
  const unsigned sign = std::signbit(value) ? format.sign : 0;
  if (std::isnan(value)) {
    return sign | format.nan;
  }

  // A fraction that rounds up to 2 carries into the exponent by itself.
  constexpr double kBeyondAll = 1 << 20;
  const double size = std::min(std::abs(value), kBeyondAll);
  const int exponent = std::max(size > 0 ? std::ilogb(size) + format.bias : 0, 1);
  const double steps =
      std::nearbyint(std::ldexp(size, format.fraction_bits + format.bias - exponent));
  const unsigned magnitude =
      (static_cast<unsigned>(exponent - 1) << format.fraction_bits) + static_cast<unsigned>(steps);

  if (magnitude > format.largest) {
    return sign | (saturates ? format.largest : format.overflow);
  }
  return magnitude == 0 && format.has_unsigned_zero() ? 0 : sign | magnitude;
}

}  // namespace detail

// A float holds every one of them exactly.
inline float value_of_code(DataType type, unsigned code) {
  switch (type) {
    case DataType::kFloat8E8M0:
      return code == 0xff ? NAN : std::ldexp(1.0F, static_cast<int>(code) - 127);
    case DataType::kInt4:
      return static_cast<float>(static_cast<int>(code ^ 8) - 8);
    case DataType::kInt2:
      return static_cast<float>(static_cast<int>(code ^ 2) - 2);
    case DataType::kUInt4:
    case DataType::kUInt2:
      return static_cast<float>(code);
    default:
      return detail::value_of_float_code(detail::small_float(type), code);
  }
}

enum class Rounding { kUp, kDown, kNearest };

// The code of a power of two, as float8e8m0. The sign is ignored.
inline unsigned code_of_power(double value, Rounding rounding, bool saturates) {
  constexpr int kBias = 127;
  constexpr unsigned kNan = 0xff;

  const double size = std::abs(value);
  const double inside = std::clamp(size, std::ldexp(1.0, -kBias), std::ldexp(1.0, kBias));
  if (std::isnan(size) || (inside != size && !saturates)) {
    return kNan;
  }

  const int exponent = std::ilogb(inside);
  const double fraction = std::ldexp(inside, -exponent);
  const bool goes_up =
      rounding == Rounding::kUp ? fraction > 1 : rounding == Rounding::kNearest && fraction >= 1.5;
  return static_cast<unsigned>(exponent + kBias + (goes_up ? 1 : 0));
}

// The code of the nearest value, with ties to even. A number that is too large becomes the largest,
// or without `saturates` an infinity or a NaN, where the type has one.
inline unsigned code_of_value(DataType type, double value, bool saturates = true) {
  if (type == DataType::kFloat8E8M0) {
    return code_of_power(value, Rounding::kNearest, saturates);
  }
  if (!is_small_integer(type)) {
    return detail::code_of_float(detail::small_float(type), value, saturates);
  }

  const int count = 1 << type_storage(type).bits;
  const int lowest = type == DataType::kInt4 || type == DataType::kInt2 ? -count / 2 : 0;
  const double nearest = std::fmin(std::fmax(std::nearbyint(value), lowest), lowest + count - 1);
  return static_cast<unsigned>(static_cast<int>(nearest) & (count - 1));
}

inline float read_small(DataType type, const void* data, size_t index) {
  return value_of_code(type, read_code(type, data, index));
}

// For any type. The positions count elements.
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
