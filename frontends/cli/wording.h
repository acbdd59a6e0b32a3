// How the text and the page write sizes and steps.
#pragma once

#include "frontends/cli/reports.h"

namespace mini_infer::cli {

// "1.5 MiB"
std::string size_text(size_t bytes);

// "batch=8,seq=128"
std::string dims_text(const DimSizes& dims);

// Billions a second. Empty for an amount of 0, which is one that is not known.
std::string rate_text(double amount, double milliseconds);

// " x12" for a step that runs so often in one run, and otherwise nothing.
std::string calls_text(const ProfiledStep& step);

std::string op_text(const StepInfo& step);
std::string result_text(const StepInfo& step);
std::string sources_text(const StepInfo& step, size_t most);

}  // namespace mini_infer::cli
