// Elementary functions and activations of a vector. All pass NaN on and are right at the
// infinities. exp, erf, tanh and sigmoid have a relative error under 5e-7.
#if defined(MINI_INFER_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MINI_INFER_VECTOR_MATH_INL_H
#undef MINI_INFER_VECTOR_MATH_INL_H
#else
#define MINI_INFER_VECTOR_MATH_INL_H
#endif

#include "kernels/cpu/activation.h"
#include "kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {

// Max and Min that keep a NaN in x. On x86 the instructions return their second operand for one.
HWY_INLINE Vector at_least(Vector x, Vector low) {
  return HWY_ARCH_X86 ? hn::Max(low, x) : hn::IfThenElse(hn::Lt(x, low), low, x);
}

HWY_INLINE Vector at_most(Vector x, Vector high) {
  return HWY_ARCH_X86 ? hn::Min(high, x) : hn::IfThenElse(hn::Gt(x, high), high, x);
}

HWY_INLINE Vector clip(Vector x, float low, float high) {
  return at_most(at_least(x, splat(low)), splat(high));
}

// The coefficients start at the highest power. Those in this file are minimax fits.
template <typename... Rest>
HWY_INLINE Vector polynomial(Vector x, float highest, Rest... rest) {
  Vector sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

namespace detail {

using Integers = hn::RebindToSigned<Floats>;

// exp(x) = mantissa * 2^exponent
struct SplitExp {
  Vector mantissa;
  hn::Vec<Integers> exponent;
};

HWY_INLINE SplitExp split_exp(Vector x) {
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  const Vector rounder = splat(12582912.0F);
  const Vector shifted = hn::MulAdd(x, splat(1.44269504F), rounder);
  const Vector n = hn::Sub(shifted, rounder);

  // ln 2 in two parts, of which the first multiplies exactly.
  Vector r = hn::MulAdd(n, splat(-0.693359375F), x);
  r = hn::MulAdd(n, splat(2.12194440e-4F), r);
  return {
      polynomial(r, 0.00139411566F, 0.00836679098F, 0.0416663523F, 0.166665409F, 0.5F, 1.0F, 1.0F),
      hn::Sub(hn::BitCast(Integers(), shifted), hn::BitCast(Integers(), rounder))};
}

HWY_INLINE Vector power_of_two(hn::Vec<Integers> exponent) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(Integers(), 127))));
}

// x / (1 + exp(-u)), which is zero once the exponent reaches that of infinity.
HWY_INLINE Vector times_sigmoid(Vector x, Vector u) {
  const auto [mantissa, exponent] = split_exp(clip(hn::Neg(u), -87.0F, 88.7F));
  return hn::Div(x, hn::MulAdd(mantissa, power_of_two(exponent), splat(1)));
}

// `value` of an odd function, or exactly 1 or -1 where |x| passes `limit`.
HWY_INLINE Vector saturate(Vector value, Vector x, float limit) {
  return hn::IfThenElse(hn::Gt(hn::Abs(x), splat(limit)), hn::CopySignToAbs(splat(1), x),
                        clip(value, -1, 1));
}

}  // namespace detail

HWY_INLINE Vector exp(Vector x) {
  const auto [mantissa, exponent] = detail::split_exp(clip(x, -104.0F, 89.0F));
  // Two factors, since one cannot reach the subnormals or the largest floats.
  const auto half = hn::ShiftRight<1>(exponent);
  return hn::Mul(hn::Mul(mantissa, detail::power_of_two(half)),
                 detail::power_of_two(hn::Sub(exponent, half)));
}

// A faster exp for x <= 0, as in softmax. It gives zero in place of subnormals, which are slow.
HWY_INLINE Vector exp_nonpositive(Vector x) {
  const Vector lowest = splat(-87.0F);
  const auto [mantissa, exponent] = detail::split_exp(at_least(x, lowest));
  return hn::IfThenZeroElse(hn::Lt(x, lowest), hn::Mul(mantissa, detail::power_of_two(exponent)));
}

HWY_INLINE Vector erf(Vector x) {
  const Vector square = hn::Mul(x, x);
  const Vector numerator = polynomial(square, 2.06647042e-06F, 0.000285062852F, 0.00373837026F,
                                      0.052668158F, 0.189667374F, 1.12837911F);
  const Vector denominator = polynomial(square, 3.82700237e-05F, 0.00115738215F, 0.0149143254F,
                                        0.113819189F, 0.501421094F, 1.0F);
  return detail::saturate(hn::Div(hn::Mul(x, numerator), denominator), x, 3.9F);
}

HWY_INLINE Vector tanh(Vector x) {
  const Vector square = hn::Mul(x, x);
  const Vector numerator =
      polynomial(square, 1.33547067e-08F, 2.0609119e-05F, 0.00349559053F, 0.133810282F, 1.0F);
  const Vector denominator =
      polynomial(square, 7.7765776e-07F, 0.000328563852F, 0.0258769915F, 0.467143446F, 1.0F);
  return detail::saturate(hn::Div(hn::Mul(x, numerator), denominator), x, 9.0F);
}

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector small = exp_nonpositive(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, splat(0)), small, splat(1)), hn::Add(small, splat(1)));
}

HWY_INLINE Vector relu(Vector x) {
  return at_least(x, splat(0));
}

HWY_INLINE Vector leaky_relu(Vector x, float slope) {
  return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, splat(slope)), x);
}

HWY_INLINE Vector silu(Vector x) {
  return detail::times_sigmoid(x, x);
}

HWY_INLINE Vector hard_sigmoid(Vector x, float alpha, float beta) {
  return clip(hn::MulAdd(x, splat(alpha), splat(beta)), 0, 1);
}

HWY_INLINE Vector hard_swish(Vector x) {
  return hn::Mul(x, hard_sigmoid(x, 1.0F / 6, 0.5F));
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector half = hn::Mul(x, splat(0.5F));
  return hn::MulAdd(half, erf(hn::Mul(x, splat(0.707106781F))), half);
}

HWY_INLINE Vector gelu_tanh(Vector x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel below zero.
  return detail::times_sigmoid(x,
                               hn::Mul(x, polynomial(hn::Mul(x, x), 0.0713548163F, 1.59576912F)));
}

// Calls body(function) with the activation as a function of a vector, so that the choice is made
// once, outside the body's loop. The body is compiled once for each kind.
template <typename Body>
HWY_INLINE void with_activation(const Activation& activation, Body body) {
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  switch (activation.kind) {
    case Activation::Kind::kNone:
      return body([](Vector x) HWY_ATTR { return x; });
    case Activation::Kind::kRelu:
      return body([](Vector x) HWY_ATTR { return relu(x); });
    case Activation::Kind::kClip:
      return body([=](Vector x) HWY_ATTR { return clip(x, alpha, beta); });
    case Activation::Kind::kLeakyRelu:
      return body([=](Vector x) HWY_ATTR { return leaky_relu(x, alpha); });
    case Activation::Kind::kSigmoid:
      return body([](Vector x) HWY_ATTR { return sigmoid(x); });
    case Activation::Kind::kTanh:
      return body([](Vector x) HWY_ATTR { return tanh(x); });
    case Activation::Kind::kSilu:
      return body([](Vector x) HWY_ATTR { return silu(x); });
    case Activation::Kind::kHardSigmoid:
      return body([=](Vector x) HWY_ATTR { return hard_sigmoid(x, alpha, beta); });
    case Activation::Kind::kHardSwish:
      return body([](Vector x) HWY_ATTR { return hard_swish(x); });
    case Activation::Kind::kGelu:
      return body([](Vector x) HWY_ATTR { return gelu(x); });
    case Activation::Kind::kGeluTanh:
      return body([](Vector x) HWY_ATTR { return gelu_tanh(x); });
  }
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
