#include "frontends/importers/read_log.h"

#include <utility>

namespace mini_infer {
namespace {

thread_local ReadLog* innermost_log = nullptr;

}  // namespace

ReadLog::ReadLog() : outer_(std::exchange(innermost_log, this)) {}

ReadLog::~ReadLog() {
  innermost_log = outer_;
}

void ReadLog::note(const std::string& path, const struct stat& facts) {
  for (ReadLog* log = innermost_log; log != nullptr; log = log->outer_) {
    log->files_.emplace(path, facts);
  }
}

}  // namespace mini_infer
