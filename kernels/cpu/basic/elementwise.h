#pragma once

// An elementwise operation is a kernel for contiguous rows. map_elements adds broadcasting, layouts
// and threads to any of them, and the reductions are built from the same kernels.

#include "kernels/cpu/basic/scalar_type.h"
#include "kernels/cpu/basic/strided_loop.h"
#include "kernels/cpu/parallel.h"

namespace mini_infer::cpu {

enum class ElementOp {
  // Of one input.
  kAbs,
  kAcos,
  kAcosh,
  kAsin,
  kAsinh,
  kAtan,
  kAtanh,
  kBitNot,
  kCeil,
  kCelu,  // alpha
  kCos,
  kCosh,
  kCube,
  kErf,
  kExp,
  kExpm1,
  kFloor,
  kGelu,
  kGeluTanh,
  kHardSigmoid,  // alpha * x + beta, clipped to [0, 1]
  kHardSwish,
  kIsInf,  // counts -inf unless alpha is 0, and +inf unless beta is 0
  kIsNan,
  kLeakyRelu,  // alpha is the slope below zero
  kLog,
  kLog1p,
  kMish,
  kNegate,
  kNot,
  kReciprocal,
  kRelu,
  kRound,   // to even
  kSelu,    // beta * x above zero, else beta * alpha * (exp(x) - 1)
  kShrink,  // zero within alpha of zero, else beta closer to it
  kSigmoid,
  kSign,
  kSin,
  kSinh,
  kSoftplus,
  kSoftsign,
  kSqrt,
  kSquare,
  kSwish,  // x * sigmoid(alpha * x)
  kTan,
  kTanh,
  kThreshold,  // zero unless above alpha

  // Of two. Integers wrap around, and an integer divided by zero is zero.
  kAdd,
  kBitAnd,
  kBitOr,
  kBitXor,
  kDivide,
  kEqual,
  kExpOfDifference,
  kGreater,
  kGreaterOrEqual,
  kLess,
  kLessOrEqual,
  kMax,  // both pass NaN on
  kMin,
  kModulo,  // with the divisor's sign
  kMultiply,
  kPower,
  kPowerOfDouble,  // of an integer, with a double as the exponent
  kPrelu,
  kRemainder,  // with the dividend's sign
  kShiftLeft,
  kShiftRight,
  kSubtract,

  // Of three.
  kClip,
  kMultiplyAdd,
  kSelect,  // the first is a bool
};

// The output may be one of the inputs, if their elements have the same size.
struct Row {
  std::array<const void*, kMaxOperands - 1> inputs{};
  void* output = nullptr;
  int64_t count = 0;
  float alpha = 0;
  float beta = 0;
};

using RowFunction = void (*)(const Row&);

struct RowKernel {
  RowFunction function = nullptr;
  PerOperand element_bytes{};  // 0 past the last input
  float alpha = 0;
  float beta = 0;

  explicit operator bool() const { return function != nullptr; }

  void operator()(void* output, int64_t count, const void* a, const void* b = nullptr,
                  const void* c = nullptr) const {
    function({{a, b, c}, output, count, alpha, beta});
  }
};

// False if the operation does not exist for the type. None does for 16-bit floats.
RowKernel find_kernel(ElementOp op, ScalarType type, float alpha = 0, float beta = 0);

// A float that does not fit an integer type gives an unspecified value.
RowKernel cast_kernel(ScalarType from, ScalarType to);

// From float32 to a 16-bit float, with the largest finite value for any that is too large.
RowKernel saturating_cast_kernel(ScalarType to);

// Both take (x, scale, zero_point), of which the real numbers are float32. The first stores 8 or 16
// bits, after rounding x / scale to `precision` and then to even.
RowKernel quantize_kernel(ScalarType stored, ScalarType precision);
RowKernel dequantize_kernel(ScalarType stored);

// The loop's output must be dense. An input that is dense too may be the output.
void map_elements(const RowKernel& kernel, const StridedLoop& loop,
                  const std::array<const void*, kMaxOperands - 1>& inputs, void* output,
                  const Parallel& parallel);

// The same for one contiguous input.
void map_elements(const RowKernel& kernel, int64_t count, const void* input, void* output,
                  const Parallel& parallel);

// In place, as when sums become means.
void divide_elements(ScalarType type, void* data, int64_t count, int64_t divisor,
                     const Parallel& parallel);

}  // namespace mini_infer::cpu
