// How far a result is from the expected one.
#pragma once

#include "frontends/cli/reports.h"

namespace mini_infer::cli {

// A result is no more exact than the arithmetic, nor than its own type.
double default_tolerance(Precision precision, DataType dtype);

// By the relative L2 error. Infinities and NaNs must match.
OutputVerdict compare_numbers(const std::vector<double>& given, const std::vector<double>& wanted,
                              double tolerance);

// Types, shapes and integers must be equal.
OutputVerdict compare_tensors(const Tensor& actual, const Tensor& expected, double tolerance);

}  // namespace mini_infer::cli
