#include "host/core/abi_bridge.h"

#include <utility>

namespace mini_infer {
namespace {

thread_local std::string last_message;

}  // namespace

mi_status set_last_error(mi_status status, const char* message) noexcept {
  last_message = read_string(message);
  return status;
}

const char* last_error() noexcept {
  return last_message.c_str();
}

void throw_last_error(mi_status status) {
  const std::string message = std::exchange(last_message, {});
  const bool known = status > MI_OK && status <= MI_UNKNOWN_ERROR;
  fail(known ? static_cast<StatusCode>(status) : StatusCode::kUnknown, "{}",
       message.empty() ? "it failed and gave no reason" : message);
}

}  // namespace mini_infer
