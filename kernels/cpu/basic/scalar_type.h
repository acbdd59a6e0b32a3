#pragma once

#include <cstdint>
#include <type_traits>

namespace mini_infer::cpu {

// With ONNX's codes. A bool is a byte that holds 0 or 1.
enum class ScalarType : int32_t {
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kUInt16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUInt32 = 12,
  kUInt64 = 13,
  kBFloat16 = 16,
};

// Returns visit(T{}) for the C++ type. Bools are visited as uint8_t. So are 16-bit floats as
// uint16_t, which is right only for moving them.
template <typename Visit>
decltype(auto) with_type(ScalarType type, Visit visit) {
  switch (type) {
    case ScalarType::kFloat32:
      return visit(float{});
    case ScalarType::kFloat64:
      return visit(double{});
    case ScalarType::kInt8:
      return visit(int8_t{});
    case ScalarType::kInt16:
      return visit(int16_t{});
    case ScalarType::kInt32:
      return visit(int32_t{});
    case ScalarType::kInt64:
      return visit(int64_t{});
    case ScalarType::kUInt8:
    case ScalarType::kBool:
      return visit(uint8_t{});
    case ScalarType::kUInt32:
      return visit(uint32_t{});
    case ScalarType::kUInt64:
      return visit(uint64_t{});
    default:
      return visit(uint16_t{});
  }
}

// Returns visit(T{}) for the unsigned integer of so many bytes.
template <typename Visit>
decltype(auto) with_size(int64_t bytes, Visit visit) {
  switch (bytes) {
    case 1:
      return visit(uint8_t{});
    case 2:
      return visit(uint16_t{});
    case 4:
      return visit(uint32_t{});
    default:
      return visit(uint64_t{});
  }
}

inline int64_t bytes_of(ScalarType type) {
  return with_type(type, [](auto value) -> int64_t { return sizeof(value); });
}

constexpr bool is_16_bit_float(ScalarType type) {
  return type == ScalarType::kFloat16 || type == ScalarType::kBFloat16;
}

// The type in which T's sums and products wrap around, and are not undefined.
template <typename T>
using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                             std::type_identity<T>>::type;

inline const void* advance(const void* data, int64_t bytes) {
  return static_cast<const char*>(data) + bytes;
}

inline void* advance(void* data, int64_t bytes) {
  return static_cast<char*>(data) + bytes;
}

}  // namespace mini_infer::cpu
