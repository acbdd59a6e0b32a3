#include "mini_infer/core/log.h"

#include <array>
#include <atomic>
#include <cstdio>

#include "host/core/unicode.h"

namespace mini_infer {
namespace {

std::atomic<LogLevel> threshold = LogLevel::kWarning;

}  // namespace

void set_log_level(LogLevel level) {
  threshold = level;
}

void log(LogLevel level, std::string_view message) {
  static constexpr std::array kLabels = {"debug", "info", "warning", "error"};

  if (level >= threshold) {
    std::fprintf(stderr, "%s: %s\n", kLabels.at(static_cast<size_t>(level)),
                 printable(message, /*keep_lines=*/true).c_str());
  }
}

}  // namespace mini_infer
