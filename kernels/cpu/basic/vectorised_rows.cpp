#include <cmath>

#include "kernels/cpu/basic/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/basic/vectorised_rows.cpp"
#include <hwy/foreach_target.h>
// The rest must follow foreach_target.h.
#include <hwy/contrib/math/math-inl.h>

#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

template <typename Function>
void run_row(const Row& given) {
  // A copy, which the stores below cannot change.
  const Row row = given;
  const Function function;

  for (int64_t i = 0; i < row.count; i += kLanes) {
    const int64_t rest = row.count - i;
    const auto input = [&](int index) HWY_ATTR {
      return load_up_to(static_cast<const float*>(row.inputs[index]) + i, rest);
    };

    Vector result;
    if constexpr (std::is_invocable_v<Function, Vector>) {
      result = function(input(0));
    } else if constexpr (std::is_invocable_v<Function, Vector, const Row&>) {
      result = function(input(0), row);
    } else if constexpr (std::is_invocable_v<Function, Vector, Vector>) {
      result = function(input(0), input(1));
    } else {
      result = function(input(0), input(1), input(2));
    }
    store_up_to(result, static_cast<float*>(row.output) + i, rest);
  }
}

template <typename Function>
RowFunction row_of(Function /*function*/) {
  return run_row<Function>;
}

HWY_INLINE Vector log(Vector x) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Vector positive = hn::IfThenElse(hn::Lt(x, splat(kInfinity)), hn::Log(kFloats, x), x);
  const Vector others = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-kInfinity), splat(NAN));
  return hn::IfThenElse(hn::Gt(x, splat(0)), positive, others);
}

HWY_INLINE Vector softplus(Vector x) {
  return hn::Add(relu(x), hn::Log1p(kFloats, exp_nonpositive(hn::Neg(hn::Abs(x)))));
}

// x from zero up, and below it scale * (exp(exponent) - 1).
HWY_INLINE Vector exponential_unit(Vector x, float scale, Vector exponent) {
  const Vector curve = hn::Expm1(kFloats, clip(exponent, -100, 100));
  return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(splat(scale), curve), x);
}

// Highway's sine and cosine hold only for moderate angles. The C library does the other lanes.
HWY_INLINE Vector mend_large_angles(Vector result, Vector x, float (*exact)(float)) {
  constexpr float kLargestAngle = 30000;
  if (HWY_LIKELY(hn::AllTrue(kFloats, hn::Le(hn::Abs(x), splat(kLargestAngle))))) {
    return result;
  }

  float angles[kLanes];
  float results[kLanes];
  store(x, angles);
  store(result, results);
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    if (!(std::abs(angles[lane]) <= kLargestAngle)) {
      results[lane] = exact(angles[lane]);
    }
  }
  return load(results);
}

// Highway's inverse functions promise nothing outside their domain, or for NaN.
HWY_INLINE Vector nan_beyond(float limit, Vector x, Vector result) {
  return hn::IfThenElse(hn::Le(hn::Abs(x), splat(limit)), result, splat(NAN));
}

template <typename To, typename From>
void convert_halves(const Row& given) {
  const Row row = given;
  const hn::Rebind<From, Floats> from;
  const hn::Rebind<To, Floats> to;
  for (int64_t i = 0; i < row.count; i += kLanes) {
    const auto x = load_lanes(from, static_cast<const From*>(row.inputs[0]) + i, row.count - i);
    To* output = static_cast<To*>(row.output) + i;
    if constexpr (std::is_same_v<To, float>) {
      store_lanes(hn::PromoteTo(to, x), to, output, row.count - i);
    } else {
      store_lanes(hn::DemoteTo(to, x), to, output, row.count - i);
    }
  }
}

RowFunction function_row(ElementOp op) {
  using enum ElementOp;
  switch (op) {
    case kAcos:
      return row_of([](Vector x) HWY_ATTR { return nan_beyond(1, x, hn::Acos(kFloats, x)); });
    case kAsin:
      return row_of([](Vector x) HWY_ATTR { return nan_beyond(1, x, hn::Asin(kFloats, x)); });
    case kAtan:
      return row_of([](Vector x)
                        HWY_ATTR { return nan_beyond(INFINITY, x, hn::Atan(kFloats, x)); });
    case kCeil:
      return row_of([](Vector x) HWY_ATTR { return hn::Ceil(x); });
    case kCos:
      return row_of([](Vector x)
                        HWY_ATTR { return mend_large_angles(hn::Cos(kFloats, x), x, cosf); });
    case kErf:
      return row_of([](Vector x) HWY_ATTR { return erf(x); });
    case kExp:
      return row_of([](Vector x) HWY_ATTR { return exp(x); });
    case kFloor:
      return row_of([](Vector x) HWY_ATTR { return hn::Floor(x); });
    case kLog:
      return row_of([](Vector x) HWY_ATTR { return log(x); });
    case kRound:
      return row_of([](Vector x) HWY_ATTR { return hn::Round(x); });
    case kSin:
      return row_of([](Vector x)
                        HWY_ATTR { return mend_large_angles(hn::Sin(kFloats, x), x, sinf); });
    case kSqrt:
      return row_of([](Vector x) HWY_ATTR { return hn::Sqrt(x); });
    case kSquare:
      return row_of([](Vector x) HWY_ATTR { return hn::Mul(x, x); });
    case kTanh:
      return row_of([](Vector x) HWY_ATTR { return tanh(x); });
    default:
      return nullptr;
  }
}

RowFunction activation_row(ElementOp op) {
  using enum ElementOp;
  switch (op) {
    case kCelu:
      return row_of([](Vector x, const Row& row) HWY_ATTR {
        return exponential_unit(x, row.alpha, hn::Div(x, splat(row.alpha)));
      });
    case kGelu:
      return row_of([](Vector x) HWY_ATTR { return gelu(x); });
    case kGeluTanh:
      return row_of([](Vector x) HWY_ATTR { return gelu_tanh(x); });
    case kHardSigmoid:
      return row_of([](Vector x, const Row& row)
                        HWY_ATTR { return hard_sigmoid(x, row.alpha, row.beta); });
    case kHardSwish:
      return row_of([](Vector x) HWY_ATTR { return hard_swish(x); });
    case kLeakyRelu:
      return row_of([](Vector x, const Row& row) HWY_ATTR { return leaky_relu(x, row.alpha); });
    case kMish:
      return row_of([](Vector x) HWY_ATTR { return hn::Mul(x, tanh(softplus(x))); });
    case kRelu:
      return row_of([](Vector x) HWY_ATTR { return relu(x); });
    case kSelu:
      return row_of([](Vector x, const Row& row) HWY_ATTR {
        return hn::Mul(splat(row.beta), exponential_unit(x, row.alpha, x));
      });
    case kSigmoid:
      return row_of([](Vector x) HWY_ATTR { return sigmoid(x); });
    case kSoftplus:
      return row_of([](Vector x) HWY_ATTR { return softplus(x); });
    case kSwish:
      return row_of([](Vector x, const Row& row)
                        HWY_ATTR { return hn::Mul(x, sigmoid(hn::Mul(x, splat(row.alpha)))); });
    default:
      return function_row(op);
  }
}

}  // namespace

RowFunction half_conversion_row([[maybe_unused]] bool widens) {
  // Without an instruction for it, Highway gets infinities and rounding wrong.
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64
  return widens ? convert_halves<float, hwy::float16_t> : convert_halves<hwy::float16_t, float>;
#else
  return nullptr;
#endif
}

RowFunction vectorised_row(ElementOp op) {
  using enum ElementOp;
  switch (op) {
    case kAdd:
      return row_of([](Vector a, Vector b) HWY_ATTR { return hn::Add(a, b); });
    case kSubtract:
      return row_of([](Vector a, Vector b) HWY_ATTR { return hn::Sub(a, b); });
    case kMultiply:
      return row_of([](Vector a, Vector b) HWY_ATTR { return hn::Mul(a, b); });
    case kDivide:
      return row_of([](Vector a, Vector b) HWY_ATTR { return hn::Div(a, b); });
    case kExpOfDifference:
      return row_of([](Vector a, Vector b) HWY_ATTR { return exp(hn::Sub(a, b)); });
    case kMax:
      return row_of([](Vector a, Vector b)
                        HWY_ATTR { return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b)); });
    case kMin:
      return row_of([](Vector a, Vector b)
                        HWY_ATTR { return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b)); });
    case kPrelu:
      return row_of([](Vector x, Vector slope) HWY_ATTR {
        return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, slope), x);
      });
    case kClip:
      return row_of([](Vector x, Vector low, Vector high)
                        HWY_ATTR { return at_most(at_least(x, low), high); });
    case kMultiplyAdd:
      return row_of([](Vector a, Vector b, Vector c) HWY_ATTR { return hn::MulAdd(a, b, c); });
    default:
      return activation_row(op);
  }
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {

RowFunction vectorised_row(ElementOp op) {
  return MINI_INFER_DISPATCH(vectorised_row)(op);
}

RowFunction half_conversion_row(bool widens) {
  return MINI_INFER_DISPATCH(half_conversion_row)(widens);
}

}  // namespace mini_infer::cpu
#endif
