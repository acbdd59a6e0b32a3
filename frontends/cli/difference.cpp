#include "frontends/cli/difference.h"

#include <algorithm>
#include <cmath>

#include "frontends/cli/tensors.h"
#include "host/core/elements.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

std::string first_wrong_integer(const Tensor& actual, const Tensor& expected) {
  const auto* given = static_cast<const char*>(actual.data());
  const auto* wanted = static_cast<const char*>(expected.data());
  const size_t byte = std::mismatch(given, given + actual.bytes(), wanted).first - given;
  if (byte == actual.bytes()) {
    return "";
  }

  const size_t index = byte / sdk::size_of(actual.dtype());
  return fmt::format("element {} is {}, not {}", index, to_doubles(actual)[index],
                     to_doubles(expected)[index]);
}

OutputVerdict compare_strings(const Tensor& actual, const Tensor& expected) {
  const std::optional<size_t> index = first_different_string(actual, expected);
  if (!index) {
    return {};
  }
  return {.relative_error = HUGE_VAL,
          .problem = fmt::format("element {} is '{}', not '{}'", *index,
                                 actual.elements<const String>()[*index].view(),
                                 expected.elements<const String>()[*index].view())};
}

}  // namespace

double default_tolerance(Precision precision, DataType dtype) {
  if (precision == Precision::kBf16 || dtype == DataType::kBFloat16) {
    return 5e-2;
  }
  return precision == Precision::kFp32 && dtype != DataType::kFloat16 ? 1e-4 : 1e-2;
}

OutputVerdict compare_numbers(const std::vector<double>& given, const std::vector<double>& wanted,
                              double tolerance) {
  // Long doubles hold the square of any double.
  long double squared_error = 0;
  long double squared_norm = 0;
  for (size_t index = 0; index < given.size(); ++index) {
    const long double a = given[index];
    const long double b = wanted[index];
    if (std::isfinite(a) && std::isfinite(b)) {
      squared_error += (a - b) * (a - b);
      squared_norm += b * b;
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      return {
          .relative_error = HUGE_VAL,
          .problem = fmt::format("element {} is {}, not {}", index, given[index], wanted[index])};
    }
  }

  OutputVerdict verdict;
  verdict.relative_error =
      static_cast<double>(std::sqrt(squared_error / (squared_norm > 0 ? squared_norm : 1)));
  if (verdict.relative_error > tolerance) {
    verdict.problem =
        fmt::format("the relative error is {:.3g}, above {}", verdict.relative_error, tolerance);
  }
  return verdict;
}

OutputVerdict compare_tensors(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return {.relative_error = HUGE_VAL,
            .problem = fmt::format("it is {}, not {}", describe(actual), describe(expected))};
  }
  if (expected.dtype() == DataType::kString) {
    return compare_strings(actual, expected);
  }
  if (sdk::is_small(expected.dtype())) {
    return compare_tensors(widened(actual), widened(expected), tolerance);
  }
  if (sdk::is_float(expected.dtype())) {
    return compare_numbers(to_doubles(actual), to_doubles(expected), tolerance);
  }

  const std::string problem = first_wrong_integer(actual, expected);
  return {.relative_error = problem.empty() ? 0 : HUGE_VAL, .problem = problem};
}

}  // namespace mini_infer::cli
