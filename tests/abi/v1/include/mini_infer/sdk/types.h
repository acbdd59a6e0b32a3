// Element types, and the way from a type code to a C++ type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "mini_infer/abi/base.h"
#include "mini_infer/sdk/float16.h"

namespace mini_infer::sdk {

enum class DataType : int32_t {
  kUndefined = 0,
  kFloat32 = MI_FLOAT32,
  kUInt8 = MI_UINT8,
  kInt8 = MI_INT8,
  kUInt16 = MI_UINT16,
  kInt16 = MI_INT16,
  kInt32 = MI_INT32,
  kInt64 = MI_INT64,
  kBool = MI_BOOL,
  kFloat16 = MI_FLOAT16,
  kFloat64 = MI_FLOAT64,
  kUInt32 = MI_UINT32,
  kUInt64 = MI_UINT64,
  kBFloat16 = MI_BFLOAT16,
};

enum class Precision : int32_t {
  kFp32 = MI_PRECISION_FP32,
  kTf32 = MI_PRECISION_TF32,
  kFp16 = MI_PRECISION_FP16,
  kBf16 = MI_PRECISION_BF16,
};

template <class T>
inline constexpr DataType kDataTypeOf = DataType::kUndefined;

// Gives a C++ type its code. Use it in this namespace.
#define MINI_INFER_DATA_TYPE(T, code) \
  template <>                         \
  inline constexpr DataType kDataTypeOf<T> = DataType::code

MINI_INFER_DATA_TYPE(float, kFloat32);
MINI_INFER_DATA_TYPE(double, kFloat64);
MINI_INFER_DATA_TYPE(Half, kFloat16);
MINI_INFER_DATA_TYPE(BFloat16, kBFloat16);
MINI_INFER_DATA_TYPE(int8_t, kInt8);
MINI_INFER_DATA_TYPE(int16_t, kInt16);
MINI_INFER_DATA_TYPE(int32_t, kInt32);
MINI_INFER_DATA_TYPE(int64_t, kInt64);
MINI_INFER_DATA_TYPE(uint8_t, kUInt8);
MINI_INFER_DATA_TYPE(uint16_t, kUInt16);
MINI_INFER_DATA_TYPE(uint32_t, kUInt32);
MINI_INFER_DATA_TYPE(uint64_t, kUInt64);
MINI_INFER_DATA_TYPE(bool, kBool);

template <class T>
struct TypeTag {
  using Type = T;
};

template <class... Ts>
struct TypeList {
  static constexpr size_t kSize = sizeof...(Ts);

  static constexpr bool contains(DataType type) { return ((type == kDataTypeOf<Ts>) || ...); }

  // Calls visitor(TypeTag<T>{}) for the T with this code, and says whether there was one.
  template <class Visitor>
  static constexpr bool visit(DataType type, Visitor&& visitor) {
    return ((type == kDataTypeOf<Ts> && (visitor(TypeTag<Ts>{}), true)) || ...);
  }
};

using AllTypes = TypeList<float, int64_t, int32_t, bool, Half, BFloat16, double, int8_t, int16_t,
                          uint8_t, uint16_t, uint32_t, uint64_t>;

// In bytes; 0 for a type that Mini-Infer does not support.
constexpr size_t size_of(DataType type) {
  size_t size = 0;
  AllTypes::visit(type, [&](auto tag) { size = sizeof(typename decltype(tag)::Type); });
  return size;
}

constexpr bool is_16_bit_float(DataType type) {
  return type == DataType::kFloat16 || type == DataType::kBFloat16;
}

constexpr bool is_float(DataType type) {
  return type == DataType::kFloat32 || type == DataType::kFloat64 || is_16_bit_float(type);
}

// How the model's float32 values are stored at a precision.
constexpr DataType storage_type(Precision precision) {
  switch (precision) {
    case Precision::kFp16:
      return DataType::kFloat16;
    case Precision::kBf16:
      return DataType::kBFloat16;
    default:
      return DataType::kFloat32;
  }
}

constexpr const char* name_of(DataType type) {
  constexpr const char* kNames[] = {"undefined",  "float32", "uint8",  "int8",   "uint16",
                                    "int16",      "int32",   "int64",  "string", "bool",
                                    "float16",    "float64", "uint32", "uint64", "complex64",
                                    "complex128", "bfloat16"};
  const auto code = static_cast<int32_t>(type);
  return code >= 0 && code <= MI_BFLOAT16 ? kNames[code] : "a type of 8 bits or fewer";
}

}  // namespace mini_infer::sdk
