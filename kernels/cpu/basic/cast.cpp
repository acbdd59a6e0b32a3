#include <bit>
#include <cmath>

#include "kernels/cpu/basic/rows.h"

namespace mini_infer::cpu {
namespace {

// These four have no branches, so that their loops are vectorised. They round to even.
uint16_t float_to_half(float value) {
  const auto word = std::bit_cast<int32_t>(value);
  const int32_t magnitude = word & 0x7fffffff;

  // Beside 0.5, a float's last bit is worth one subnormal step, so the addition rounds.
  const int32_t subnormal =
      std::bit_cast<int32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000;
  const int32_t normal = (magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  const int32_t finite = magnitude < 0x38800000 ? subnormal : normal;
  const int32_t special = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
  return static_cast<uint16_t>(((word >> 16) & 0x8000) |
                               (magnitude < 0x47800000 ? finite : special));
}

float half_to_float(uint16_t bits) {
  const int32_t magnitude = bits & 0x7fff;
  const auto subnormal = std::bit_cast<int32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  const int32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 0x70000000 : 0x38000000);
  return std::bit_cast<float>(((bits & 0x8000) << 16) | (magnitude < 0x400 ? subnormal : normal));
}

uint16_t float_to_bfloat(float value) {
  const auto word = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = word + 0x7fff + ((word >> 16) & 1);
  return static_cast<uint16_t>((std::isnan(value) ? word | 0x400000 : rounded) >> 16);
}

float bfloat_to_float(uint16_t bits) {
  return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16);
}

float saturate(float value, float largest) {
  const float magnitude = std::abs(value);
  const bool overflows = magnitude > largest && magnitude <= std::numeric_limits<float>::max();
  return overflows ? std::copysign(largest, value) : value;
}

template <typename From, typename To>
RowKernel number_cast() {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return MakeKernel<To, From>::from([](From x) { return to_integer<To>(x); });
  } else {
    return MakeKernel<To, From>::from([](From x) { return x; });
  }
}

RowKernel cast_to_bool(ScalarType from) {
  return with_type(from, []<typename From>(From) {
    return MakeKernel<uint8_t, Wrapping<From>>::from([](Wrapping<From> x) { return x != 0; });
  });
}

RowKernel widen(ScalarType from) {
  if (const RowFunction row = half_conversion_row(true); row && from == ScalarType::kFloat16) {
    return {row, {sizeof(float), sizeof(uint16_t)}};
  }
  using Kernel = MakeKernel<float, uint16_t>;
  return from == ScalarType::kFloat16 ? Kernel::from([](uint16_t x) { return half_to_float(x); })
                                      : Kernel::from([](uint16_t x) { return bfloat_to_float(x); });
}

RowKernel narrow(ScalarType to) {
  if (const RowFunction row = half_conversion_row(false); row && to == ScalarType::kFloat16) {
    return {row, {sizeof(uint16_t), sizeof(float)}};
  }
  using Kernel = MakeKernel<uint16_t, float>;
  return to == ScalarType::kFloat16 ? Kernel::from([](float x) { return float_to_half(x); })
                                    : Kernel::from([](float x) { return float_to_bfloat(x); });
}

// The row's alpha and beta hold the two types' codes.
void cast_through_float(const Row& row) {
  constexpr int64_t kBlock = 512;
  const auto type = [](float code) { return static_cast<ScalarType>(static_cast<int32_t>(code)); };
  const RowKernel first = cast_kernel(type(row.alpha), ScalarType::kFloat32);
  const RowKernel second = cast_kernel(ScalarType::kFloat32, type(row.beta));

  float block[kBlock];
  for (int64_t begin = 0; begin < row.count; begin += kBlock) {
    const int64_t count = std::min(kBlock, row.count - begin);
    first(block, count, advance(row.inputs[0], begin * first.element_bytes[1]));
    second(advance(row.output, begin * second.element_bytes[0]), count, block);
  }
}

template <typename Stored>
Stored quantize(float steps, Stored zero_point) {
  // Adding this leaves no bits for a fraction, so the addition rounds.
  constexpr float kRounder = 0x1.8p23F;
  const auto low = static_cast<float>(std::numeric_limits<Stored>::min() - zero_point);
  const auto high = static_cast<float>(std::numeric_limits<Stored>::max() - zero_point);
  const float raised = steps > low ? steps : low;
  const float rounded = ((raised < high ? raised : high) + kRounder) - kRounder;
  return static_cast<Stored>(static_cast<int32_t>(rounded) + zero_point);
}

template <typename Stored>
RowKernel quantize_kernel_for(ScalarType precision) {
  using Kernel = MakeKernel<Stored, float, float, Stored>;
  switch (precision) {
    case ScalarType::kFloat16:
      return Kernel::from([](float x, float scale, Stored zero_point) {
        return quantize(half_to_float(float_to_half(x / scale)), zero_point);
      });
    case ScalarType::kBFloat16:
      return Kernel::from([](float x, float scale, Stored zero_point) {
        return quantize(bfloat_to_float(float_to_bfloat(x / scale)), zero_point);
      });
    default:
      return Kernel::from(
          [](float x, float scale, Stored zero_point) { return quantize(x / scale, zero_point); });
  }
}

}  // namespace

RowKernel cast_kernel(ScalarType from, ScalarType to) {
  if (from != to && (is_16_bit_float(from) || is_16_bit_float(to))) {
    if (from == ScalarType::kFloat32) {
      return narrow(to);
    }
    if (to == ScalarType::kFloat32) {
      return widen(from);
    }
    return {cast_through_float,
            {bytes_of(to), bytes_of(from)},
            static_cast<float>(from),
            static_cast<float>(to)};
  }
  if (to == ScalarType::kBool) {
    return cast_to_bool(from);
  }

  return with_type(from, [&]<typename From>(From) {
    return with_type(to, []<typename To>(To) { return number_cast<From, Wrapping<To>>(); });
  });
}

RowKernel saturating_cast_kernel(ScalarType to) {
  using Kernel = MakeKernel<uint16_t, float>;
  return to == ScalarType::kFloat16
             ? Kernel::from([](float x) { return float_to_half(saturate(x, 65504.0F)); })
             : Kernel::from([](float x) { return float_to_bfloat(saturate(x, 0x1.fep127F)); });
}

RowKernel quantize_kernel(ScalarType stored, ScalarType precision) {
  return with_type(stored, [&]<typename Stored>(Stored) -> RowKernel {
    if constexpr (sizeof(Stored) <= 2) {
      return quantize_kernel_for<Stored>(precision);
    }
    return {};
  });
}

RowKernel dequantize_kernel(ScalarType stored) {
  return with_type(stored, []<typename Stored>(Stored) -> RowKernel {
    if constexpr (sizeof(Stored) <= 2 || std::is_same_v<Stored, int32_t>) {
      using Wide = std::conditional_t<sizeof(Stored) <= 2, int32_t, int64_t>;
      return MakeKernel<float, Stored, float, Stored>::from(
          [](Stored x, float scale, Stored zero_point) {
            return static_cast<float>(Wide{x} - zero_point) * scale;
          });
    }
    return {};
  });
}

}  // namespace mini_infer::cpu
