// Element types, and the way from a type code to a C++ type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string_view>
#include <type_traits>

#include "mini_infer/abi/base.h"
#include "mini_infer/abi/ext/strings.h"
#include "mini_infer/abi/ext/types.h"
#include "mini_infer/sdk/float16.h"

namespace mini_infer::sdk {

// The type of a tensor's elements, with ONNX's codes.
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

  // A pack meets these only where it asks for them, with `accepts`.
  kString = MI_STRING,
  kFloat8E4M3FN = MI_FLOAT8E4M3FN,
  kFloat8E4M3FNUZ = MI_FLOAT8E4M3FNUZ,
  kFloat8E5M2 = MI_FLOAT8E5M2,
  kFloat8E5M2FNUZ = MI_FLOAT8E5M2FNUZ,
  kUInt4 = MI_UINT4,
  kInt4 = MI_INT4,
  kFloat4E2M1 = MI_FLOAT4E2M1,
  kFloat8E8M0 = MI_FLOAT8E8M0,
  kUInt2 = MI_UINT2,
  kInt2 = MI_INT2,
  kMap = MI_MAP,  // Only for `accepts`.
};

// An element of a tensor of strings. It does not own its text: see abi/ext/strings.h.
class String {
 public:
  String() = default;
  explicit String(const mi_string* string) : string_(string) {}

  const mi_string* raw() const { return string_; }

  std::string_view view() const {
    return string_ != nullptr ? std::string_view(string_->data, string_->size) : "";
  }

 private:
  const mi_string* string_ = nullptr;
};

// The arithmetic that the user allows for a model's float32 values.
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
MINI_INFER_DATA_TYPE(String, kString);

// Carries a type into a generic lambda.
template <class T>
struct TypeTag {
  using Type = T;
};

// The element types that a plugin takes, and a way from a DataType to the C++ type.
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

// The numbers that C++ has a type for. For the others, see small_types.h.
using AllTypes = TypeList<float, int64_t, int32_t, bool, Half, BFloat16, double, int8_t, int16_t,
                          uint8_t, uint16_t, uint32_t, uint64_t>;

// How a type's elements are stored. See mi_type_storage.
struct TypeStorage {
  const char* name;
  int bits = 0;  // 0 for a type that is unknown.
  int block = 1;
  bool is_boxed = false;
};

namespace detail {

// By code.
inline constexpr TypeStorage kTypeStorage[] = {
    {"undefined"},           {"float32", 32},     {"uint8", 8},          {"int8", 8},
    {"uint16", 16},          {"int16", 16},       {"int32", 32},         {"int64", 64},
    {"string", 64, 1, true}, {"bool", 8},         {"float16", 16},       {"float64", 64},
    {"uint32", 32},          {"uint64", 64},      {"complex64"},         {"complex128"},
    {"bfloat16", 16},        {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8}, {"float8e5m2", 8},
    {"float8e5m2fnuz", 8},   {"uint4", 4, 2},     {"int4", 4, 2},        {"float4e2m1", 4, 2},
    {"float8e8m0", 8},       {"uint2", 2, 4},     {"int2", 2, 4},
};

}  // namespace detail

constexpr TypeStorage type_storage(DataType type) {
  const auto code = static_cast<uint32_t>(type);
  return code < std::size(detail::kTypeStorage) ? detail::kTypeStorage[code]
                                                : TypeStorage{"an unknown type"};
}

constexpr const char* name_of(DataType type) {
  return type == DataType::kMap ? "map" : type_storage(type).name;
}

// Of one element, in bytes. 0 for one that is less than a byte, or unknown.
constexpr size_t size_of(DataType type) {
  return static_cast<size_t>(type_storage(type).bits / 8);
}

// The bytes that so many elements take.
constexpr size_t bytes_for(DataType type, size_t count) {
  return (count * static_cast<size_t>(type_storage(type).bits) + 7) / 8;
}

// Integers of 2 and 4 bits, and floats of 4 and 8.
constexpr bool is_small(DataType type) {
  return type > DataType::kBFloat16 && type_storage(type).bits > 0;
}

constexpr bool is_opt_in(DataType type) {
  return is_small(type) || type == DataType::kString || type == DataType::kMap;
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

}  // namespace mini_infer::sdk
