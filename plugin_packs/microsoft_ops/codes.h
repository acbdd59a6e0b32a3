// Reading numbers of a few bits, which lie side by side in bytes, low bits first.
#pragma once

#include "plugin_packs/microsoft_ops/translation.h"

namespace mini_infer::microsoft_ops {

inline void require_bits(const char* field, int64_t bits) {
  require(bits == 2 || bits == 4 || bits == 8, field, " is ", bits, ", but must be 2, 4 or 8");
}

inline DataType unsigned_type(int64_t bits) {
  return bits == 2 ? DataType::kUInt2 : bits == 4 ? DataType::kUInt4 : DataType::kUInt8;
}

// Replaces each byte by its row of the table, which makes the last axis longer.
inline Value look_up_bytes(Builder& build, Value bytes, Value table) {
  Shape shape = bytes.shape();
  shape.back() = shape.back() * table.dim(1);
  return build.reshape(build.op("Gather", {table, build.cast(bytes, DataType::kInt32)}), shape);
}

// Gives float32. `type` says what the bytes hold.
inline Value unpack(Builder& build, Value bytes, DataType type) {
  if (type == DataType::kUInt8) {
    return build.cast(bytes, DataType::kFloat32);
  }

  constexpr int kBytes = 256;
  const auto codes = static_cast<int>(8 / type_storage(type).bits);
  const Value table = build.patch().add_constant<float>({kBytes, codes}, [&](float* numbers) {
    for (int index = 0; index < kBytes * codes; ++index) {
      const auto byte = static_cast<uint8_t>(index / codes);
      numbers[index] = read_small(type, &byte, index % codes);
    }
  });
  return look_up_bytes(build, bytes, table);
}

// Zero points as floats, [rows, count]. Packed ones start each row at a whole byte.
inline Value zero_points_as_floats(Builder& build, Value given, int64_t bits, int64_t rows,
                                   int64_t count) {
  if (!given || is_float(given.dtype())) {
    return given;
  }

  const int64_t row_bytes = ceil_divide(count * bits, int64_t{8});
  require(given.dtype() == DataType::kUInt8, "'", given.name(), "' must be uint8 or a float");
  const DataType type = unsigned_type(bits);
  if (!given.is_constant()) {
    return build.slice(unpack(build, build.reshape(given, {rows, row_bytes}), type), 1, 0, count);
  }

  require(product(given.shape()).is(rows * row_bytes), "'", given.name(), "' must have ", row_bytes,
          " bytes for each of ", rows, " rows");
  const auto* bytes = given.constant().data<uint8_t>();
  return build.patch().add_constant<float>({rows, count}, [&](float* numbers) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t index = 0; index < count; ++index) {
        *numbers++ = static_cast<float>(read_code(type, bytes + row * row_bytes, index));
      }
    }
  });
}

// Repeats each number along an axis for its block.
inline Value spread_blocks(Builder& build, Value numbers, int axis, Dim length,
                           int64_t block_size) {
  const Value blocks = build.op("Div", {build.range(length), build.integer(block_size)});
  return build.op("Gather", {numbers, blocks}, with_field("axis", int64_t{axis}));
}

}  // namespace mini_infer::microsoft_ops
