#pragma once

#include <string_view>

#include "mini_infer/core/status.h"

namespace mini_infer {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

// For the whole process, packs included. The default is kWarning.
MINI_INFER_API void set_log_level(LogLevel level);

// Writes a line to standard error.
MINI_INFER_API void log(LogLevel level, std::string_view message);

}  // namespace mini_infer
