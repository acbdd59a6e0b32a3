// A node's outputs, linear and in host memory, and how two sets of them are compared.
#pragma once

#include "host/core/error.h"
#include "host/registry/plugin.h"

namespace mini_infer::validator {

// False where the node leaves one out.
using Results = std::vector<Tensor>;

// Ends a check with what it has found.
template <class... Arguments>
[[noreturn]] void report(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  fail(StatusCode::kRuntime, format, std::forward<Arguments>(arguments)...);
}

// The relative L2 error that the coarsest of the format's types and the precision explain.
double tolerance_of(const Format& format, Precision precision);

// Reports the fault, and the first difference, unless the two agree. Integers must be equal.
void expect_same(const Results& actual, const Results& expected, double tolerance,
                 std::string_view fault);

}  // namespace mini_infer::validator
