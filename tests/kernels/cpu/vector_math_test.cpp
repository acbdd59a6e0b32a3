#include <cmath>

#include "tests/kernels/cpu/harness.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/kernels/cpu/vector_math_test.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {

float vector_exp(float x) {
  return hn::GetLane(exp(splat(x)));
}
float vector_erf(float x) {
  return hn::GetLane(erf(splat(x)));
}
float vector_tanh(float x) {
  return hn::GetLane(tanh(splat(x)));
}
float vector_sigmoid(float x) {
  return hn::GetLane(sigmoid(splat(x)));
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {
namespace {

using VectorMathTest = KernelTest;
using Limits = std::numeric_limits<float>;

std::vector<float> arguments() {
  std::vector<float> values = {0, Limits::quiet_NaN()};
  const auto add_both_signs = [&](float value) { values.insert(values.end(), {value, -value}); };
  for (int i = 1; i < 110'000; ++i) {
    add_both_signs(i * 1e-3F);
  }
  for (int exponent = -30; exponent <= 38; ++exponent) {
    add_both_signs(std::pow(10.0F, exponent));
  }
  add_both_signs(Limits::max());
  add_both_signs(Limits::infinity());
  return values;
}

// Results under `smallest` are held to the absolute error that `smallest` is.
void expect_accurate(float (*function)(float), double (*reference)(double), double smallest) {
  std::vector<float> actual;
  std::vector<Expected> expected;
  for (const float x : arguments()) {
    const double value = reference(x) > Limits::max() ? Limits::infinity() : reference(x);
    actual.push_back(function(x));
    expected.push_back({value, std::max(std::abs(value), smallest)});
  }
  EXPECT_TRUE(matches(actual, expected, 5e-7));
}

TEST_P(VectorMathTest, Exp) {
  expect_accurate(MINI_INFER_DISPATCH(vector_exp), std::exp, Limits::min());
}

TEST_P(VectorMathTest, Erf) {
  expect_accurate(MINI_INFER_DISPATCH(vector_erf), std::erf, 0);
}

TEST_P(VectorMathTest, Tanh) {
  expect_accurate(MINI_INFER_DISPATCH(vector_tanh), std::tanh, 0);
}

TEST_P(VectorMathTest, Sigmoid) {
  const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  expect_accurate(MINI_INFER_DISPATCH(vector_sigmoid), sigmoid, 1e-31);
}

TEST_P(VectorMathTest, Activations) {
  for (int kind = 0; kind <= static_cast<int>(Activation::Kind::kGeluTanh); ++kind) {
    const Activation activation{static_cast<Activation::Kind>(kind), 0.2F, 0.6F};
    std::vector<float> values = arguments();
    std::vector<Expected> expected;
    for (const float x : values) {
      const double value = reference_activation(activation, x);
      expected.push_back({value, std::abs(value) + 1});
    }
    activate(activation, values.data(), 1, static_cast<int64_t>(values.size()), 0);
    EXPECT_TRUE(matches(values, expected)) << "kind " << kind;
  }
}

INSTANTIATE_FOR_INSTRUCTION_SETS(VectorMathTest);

}  // namespace
}  // namespace mini_infer::cpu
#endif
