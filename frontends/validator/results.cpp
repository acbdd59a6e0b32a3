#include "frontends/validator/results.h"

#include <cmath>

#include "host/core/elements.h"

namespace mini_infer::validator {
namespace {

constexpr double kFloat32Tolerance = 1e-4;
constexpr double kFloat16Tolerance = 1e-2;
constexpr double kBFloat16Tolerance = 5e-2;

// Below this, float16 has too few digits for a relative error to mean anything.
constexpr double kSmallestNorm = 1e-3;

std::vector<double> elements_of(const Tensor& stored) {
  const Tensor tensor = widened(stored);

  // A faulty plugin's bools may hold any byte.
  const DataType dtype = tensor.dtype() == DataType::kBool ? DataType::kUInt8 : tensor.dtype();

  std::vector<double> elements(tensor.size());
  sdk::AllTypes::visit(dtype, [&](auto tag) {
    const auto* data = static_cast<const typename decltype(tag)::Type*>(tensor.data());
    for (size_t index = 0; index < elements.size(); ++index) {
      elements[index] = static_cast<double>(+data[index]);
    }
  });
  return elements;
}

// The element that is furthest off, unless all are within the tolerance.
std::optional<size_t> worst_element(const std::vector<double>& actual,
                                    const std::vector<double>& expected, double tolerance) {
  double squared_error = 0;
  double squared_norm = 0;
  double largest_error = 0;
  size_t worst = 0;

  for (size_t index = 0; index < actual.size(); ++index) {
    const double a = actual[index];
    const double b = expected[index];
    const bool overflows = tolerance > kFloat32Tolerance && std::abs(b) > Half::kMax && a * b > 0 &&
                           std::abs(a) >= Half::kMax;
    if (overflows || (std::isinf(a) && a == b) || (std::isnan(a) && std::isnan(b))) {
      continue;
    }
    if (!std::isfinite(a - b)) {
      return index;
    }

    squared_error += (a - b) * (a - b);
    squared_norm += b * b;
    if (std::abs(a - b) > largest_error) {
      largest_error = std::abs(a - b);
      worst = index;
    }
  }

  const double allowed = tolerance * std::max(std::sqrt(squared_norm), kSmallestNorm);
  return std::sqrt(squared_error) > allowed ? std::optional(worst) : std::nullopt;
}

}  // namespace

double tolerance_of(const Format& format, Precision precision) {
  double tolerance = precision == Precision::kTf32 ? kFloat16Tolerance : kFloat32Tolerance;
  for (const std::vector<Port>* ports : {&format.inputs, &format.outputs}) {
    for (const Port& port : *ports) {
      if (is_16_bit_float(port.dtype)) {
        const bool is_half = port.dtype == DataType::kFloat16;
        tolerance = std::max(tolerance, is_half ? kFloat16Tolerance : kBFloat16Tolerance);
      }
    }
  }
  return tolerance;
}

void expect_same(const Results& actual, const Results& expected, double tolerance,
                 std::string_view fault) {
  for (size_t output = 0; output < expected.size(); ++output) {
    if (!expected[output]) {
      continue;
    }
    if (actual[output].shape() != expected[output].shape()) {
      report("{}: output {} is {}, not {}", fault, output, to_string(actual[output].shape()),
             to_string(expected[output].shape()));
    }

    if (expected[output].dtype() == DataType::kString) {
      if (const auto index = first_different_string(actual[output], expected[output])) {
        report("{}: element {} of output {} is '{}', not '{}'", fault, *index, output,
               actual[output].elements<const String>()[*index].view(),
               expected[output].elements<const String>()[*index].view());
      }
      continue;
    }

    const std::vector<double> given = elements_of(actual[output]);
    const std::vector<double> wanted = elements_of(expected[output]);
    const double allowed = is_float(expected[output].dtype()) ? tolerance : 0;
    if (const auto index = worst_element(given, wanted, allowed)) {
      report("{}: element {} of output {} is {:.6g}, not {:.6g}", fault, *index, output,
             given[*index], wanted[*index]);
    }
  }
}

}  // namespace mini_infer::validator
