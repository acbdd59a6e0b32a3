#include <cmath>

#include "kernels/cpu/basic/rows.h"

namespace mini_infer::cpu {
namespace {

using enum ElementOp;

template <typename T>
T sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

template <typename T>
T softplus(T x) {
  return std::max(x, T(0)) + std::log1p(std::exp(-std::abs(x)));
}

template <typename T>
T clip(T x, T low, T high) {
  const T raised = x < low ? low : x;
  return raised > high ? high : raised;
}

template <typename T>
T shrink(T x, const Row& row) {
  return x < -row.alpha ? x + row.beta : x > row.alpha ? x - row.beta : 0;
}

template <typename T>
RowKernel real_function(ElementOp op) {
  using Unary = MakeKernel<T, T>;
  switch (op) {
    case kAcos:
      return Unary::from([](T x) { return std::acos(x); });
    case kAcosh:
      return Unary::from([](T x) { return std::acosh(x); });
    case kAsin:
      return Unary::from([](T x) { return std::asin(x); });
    case kAsinh:
      return Unary::from([](T x) { return std::asinh(x); });
    case kAtan:
      return Unary::from([](T x) { return std::atan(x); });
    case kAtanh:
      return Unary::from([](T x) { return std::atanh(x); });
    case kCeil:
      return Unary::from([](T x) { return std::ceil(x); });
    case kCos:
      return Unary::from([](T x) { return std::cos(x); });
    case kCosh:
      return Unary::from([](T x) { return std::cosh(x); });
    case kCube:
      return Unary::from([](T x) { return x * x * x; });
    case kErf:
      return Unary::from([](T x) { return std::erf(x); });
    case kExp:
      return Unary::from([](T x) { return std::exp(x); });
    case kExpm1:
      return Unary::from([](T x) { return std::expm1(x); });
    case kFloor:
      return Unary::from([](T x) { return std::floor(x); });
    case kLog:
      return Unary::from([](T x) { return std::log(x); });
    case kLog1p:
      return Unary::from([](T x) { return std::log1p(x); });
    case kReciprocal:
      return Unary::from([](T x) { return 1 / x; });
    case kRound:
      return Unary::from([](T x) { return std::nearbyint(x); });
    case kSin:
      return Unary::from([](T x) { return std::sin(x); });
    case kSinh:
      return Unary::from([](T x) { return std::sinh(x); });
    case kSqrt:
      return Unary::from([](T x) { return std::sqrt(x); });
    case kTan:
      return Unary::from([](T x) { return std::tan(x); });
    case kTanh:
      return Unary::from([](T x) { return std::tanh(x); });
    default:
      return {};
  }
}

template <typename T>
RowKernel real_activation(ElementOp op) {
  using Unary = MakeKernel<T, T>;
  switch (op) {
    case kCelu:
      return Unary::from(
          [](T x, const Row& row) { return x < 0 ? row.alpha * std::expm1(x / row.alpha) : x; });
    case kGelu:
      return Unary::from([](T x) { return x / 2 * std::erfc(x * T(-0.70710678118654752)); });
    case kGeluTanh:
      return Unary::from(
          [](T x) { return x * sigmoid(T(1.5957691216057307) * (x + T(0.044715) * x * x * x)); });
    case kHardSigmoid:
      return Unary::from(
          [](T x, const Row& row) { return clip<T>(row.alpha * x + row.beta, 0, 1); });
    case kHardSwish:
      return Unary::from([](T x) { return x * clip<T>(x / 6 + T(0.5), 0, 1); });
    case kLeakyRelu:
      return Unary::from([](T x, const Row& row) { return x < 0 ? row.alpha * x : x; });
    case kMish:
      return Unary::from([](T x) { return x * std::tanh(softplus(x)); });
    case kSelu:
      return Unary::from(
          [](T x, const Row& row) { return row.beta * (x < 0 ? row.alpha * std::expm1(x) : x); });
    case kShrink:
      return Unary::from([](T x, const Row& row) { return shrink(x, row); });
    case kSigmoid:
      return Unary::from([](T x) { return sigmoid(x); });
    case kSoftplus:
      return Unary::from([](T x) { return softplus(x); });
    case kSoftsign:
      return Unary::from([](T x) { return x / (1 + std::abs(x)); });
    case kSwish:
      return Unary::from([](T x, const Row& row) { return x * sigmoid(row.alpha * x); });
    case kThreshold:
      return Unary::from([](T x, const Row& row) { return x > row.alpha ? x : 0; });
    default:
      return real_function<T>(op);
  }
}

template <typename T>
RowKernel real_kernel(ElementOp op) {
  using Binary = MakeKernel<T, T, T>;
  switch (op) {
    case kAbs:
      return MakeKernel<T, T>::from([](T x) { return std::abs(x); });
    case kIsInf:
      return MakeKernel<uint8_t, T>::from(
          [](T x, const Row& row) { return std::isinf(x) && (x < 0 ? row.alpha : row.beta) != 0; });
    case kIsNan:
      return MakeKernel<uint8_t, T>::from([](T x) { return std::isnan(x); });
    case kDivide:
      return Binary::from([](T a, T b) { return a / b; });
    case kExpOfDifference:
      return Binary::from([](T a, T b) { return std::exp(a - b); });
    case kModulo:
      return Binary::from([](T a, T b) {
        const T rest = std::fmod(a, b);
        return rest == 0 ? std::copysign(T(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
      });
    case kPower:
      return Binary::from([](T a, T b) { return std::pow(a, b); });
    case kRemainder:
      return Binary::from([](T a, T b) { return std::fmod(a, b); });
    case kMultiplyAdd:
      return MakeKernel<T, T, T, T>::from([](T a, T b, T c) { return a * b + c; });
    default:
      return real_activation<T>(op);
  }
}

template <typename T>
constexpr bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) {
    return x < 0;
  }
  return false;
}

template <typename T>
constexpr bool is_minus_one(T x) {
  return is_negative(x) && x == T(-1);
}

template <typename T>
T negated(T x) {
  return static_cast<T>(-static_cast<Wrapping<T>>(x));
}

// Dividing the lowest integer by -1 would trap, as dividing by zero does.
template <typename T>
T integer_remainder(T a, T b) {
  return b == 0 || is_minus_one(b) ? 0 : a % b;
}

template <typename T>
T integer_power(T base, T exponent) {
  if (is_negative(exponent) && base != 1 && !is_minus_one(base)) {
    return 0;
  }
  uint64_t result = 1;
  uint64_t factor = +base;
  for (auto bits = static_cast<Wrapping<T>>(exponent); bits != 0; bits >>= 1) {
    result *= (bits & 1) != 0 ? factor : 1;
    factor *= factor;
  }
  return static_cast<T>(result);
}

template <typename T>
RowKernel integer_kernel(ElementOp op) {
  using Unary = MakeKernel<T, T>;
  using Binary = MakeKernel<T, T, T>;
  constexpr Wrapping<T> kBits = 8 * sizeof(T);

  switch (op) {
    case kAbs:
      return Unary::from([](T x) { return is_negative(x) ? negated(x) : x; });
    case kSqrt:
      return Unary::from([](T x) { return to_integer<T>(std::sqrt(static_cast<double>(x))); });
    case kErf:
      return Unary::from([](T x) { return to_integer<T>(std::erf(static_cast<double>(x))); });
    case kShrink:
      return Unary::from([](T x, const Row& row) { return to_integer<T>(shrink<double>(x, row)); });
    case kDivide:
      return Binary::from([](T a, T b) {
        return b == 0 ? 0 : is_minus_one(b) ? negated(a) : a / b;
      });
    case kModulo:
      return Binary::from([](T a, T b) {
        const T rest = integer_remainder(a, b);
        return rest != 0 && is_negative(rest) != is_negative(b) ? rest + b : rest;
      });
    case kRemainder:
      return Binary::from([](T a, T b) { return integer_remainder(a, b); });
    case kPower:
      return Binary::from([](T a, T b) { return integer_power(a, b); });
    case kPowerOfDouble:
      return MakeKernel<T, T, double>::from(
          [](T a, double b) { return to_integer<T>(std::pow(static_cast<double>(a), b)); });
    case kShiftRight:
      return Binary::from([](T a, T b) {
        return static_cast<Wrapping<T>>(b) < kBits ? a >> b : T(is_negative(a) ? -1 : 0);
      });
    default:
      return {};
  }
}

// The operations that signed and unsigned integers of one size share. T is unsigned or real.
template <typename T>
RowKernel signless_kernel(ElementOp op) {
  using Binary = MakeKernel<T, T, T>;
  switch (op) {
    case kNegate:
      return MakeKernel<T, T>::from([](T x) { return -x; });
    case kAdd:
      return Binary::from([](T a, T b) { return a + b; });
    case kSubtract:
      return Binary::from([](T a, T b) { return a - b; });
    // The 1U keeps small integers from being promoted to a signed int, which could overflow.
    case kMultiply:
      return Binary::from([](T a, T b) { return 1U * a * b; });
    case kSquare:
      return MakeKernel<T, T>::from([](T x) { return 1U * x * x; });
    case kEqual:
      return MakeKernel<uint8_t, T, T>::from([](T a, T b) { return a == b; });
    default:
      return {};
  }
}

template <typename T>
RowKernel bit_kernel(ElementOp op) {
  using Binary = MakeKernel<T, T, T>;
  switch (op) {
    case kBitNot:
      return MakeKernel<T, T>::from([](T x) { return ~x; });
    case kBitAnd:
      return Binary::from([](T a, T b) { return a & b; });
    case kBitOr:
      return Binary::from([](T a, T b) { return a | b; });
    case kBitXor:
      return Binary::from([](T a, T b) { return a ^ b; });
    case kShiftLeft:
      return Binary::from([](T a, T b) { return b < 8 * sizeof(T) ? a << b : 0; });
    case kSelect:
      return MakeKernel<T, uint8_t, T, T>::from(
          [](uint8_t condition, T a, T b) { return condition != 0 ? a : b; });
    default:
      return {};
  }
}

template <typename T>
RowKernel ordering_kernel(ElementOp op) {
  using Unary = MakeKernel<T, T>;
  using Binary = MakeKernel<T, T, T>;
  using Comparison = MakeKernel<uint8_t, T, T>;
  switch (op) {
    case kRelu:
      return Unary::from([](T x) { return is_negative(x) ? 0 : x; });
    case kSign:
      return Unary::from([](T x) { return x > 0 ? T(1) : is_negative(x) ? T(-1) : x; });
    case kLess:
      return Comparison::from([](T a, T b) { return a < b; });
    case kLessOrEqual:
      return Comparison::from([](T a, T b) { return a <= b; });
    case kGreater:
      return Comparison::from([](T a, T b) { return a > b; });
    case kGreaterOrEqual:
      return Comparison::from([](T a, T b) { return a >= b; });
    case kMax:
      return Binary::from([](T a, T b) { return a < b || std::isnan(b) ? b : a; });
    case kMin:
      return Binary::from([](T a, T b) { return a > b || std::isnan(b) ? b : a; });
    case kPrelu:
      return Binary::from([](T x, T slope) {
        using Wide = Wrapping<T>;
        return is_negative(x) ? static_cast<T>(1U * static_cast<Wide>(x) * static_cast<Wide>(slope))
                              : x;
      });
    case kClip:
      return MakeKernel<T, T, T, T>::from([](T x, T low, T high) { return clip(x, low, high); });
    default:
      return {};
  }
}

}  // namespace

RowKernel plain_kernel(ElementOp op, ScalarType type) {
  if (op == kNot) {
    return MakeKernel<uint8_t, uint8_t>::from([](uint8_t x) { return x == 0; });
  }
  if (const RowKernel kernel =
          with_size(bytes_of(type), [&]<typename T>(T) { return bit_kernel<T>(op); })) {
    return kernel;
  }

  return with_type(type, [&]<typename T>(T) {
    if (const RowKernel kernel = signless_kernel<Wrapping<T>>(op)) {
      return kernel;
    }
    if (const RowKernel kernel = ordering_kernel<T>(op)) {
      return kernel;
    }
    if constexpr (std::is_integral_v<T>) {
      return integer_kernel<T>(op);
    } else {
      return real_kernel<T>(op);
    }
  });
}

}  // namespace mini_infer::cpu
