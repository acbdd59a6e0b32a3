#include "mini_infer/core/log.h"

#include <array>
#include <atomic>
#include <cstdio>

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
    std::fprintf(stderr, "%s: %.*s\n", kLabels.at(static_cast<size_t>(level)),
                 static_cast<int>(message.size()), message.data());
  }
}

}  // namespace mini_infer
