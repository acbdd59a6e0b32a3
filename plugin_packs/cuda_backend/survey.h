#pragma once

#include <string>

namespace mini_infer::cuda_backend {

// "13.0" for 13000.
std::string cuda_version_text(int version);

// A line for the driver and for each library: its version and its file, or why it is missing. Each
// starts with a line break. This loads them all, so it is empty unless MINI_INFER_SURVEY is 1.
std::string survey_if_asked();

}  // namespace mini_infer::cuda_backend
