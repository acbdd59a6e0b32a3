// Inside the host a failure is an Error that gathers context on its way up. Public functions and
// the ABI's callbacks turn it back into a status.
#pragma once

#include <fmt/core.h>

#include <type_traits>

#include "mini_infer/core/log.h"
#include "mini_infer/core/status.h"

namespace mini_infer {

template <class... Arguments>
[[noreturn]] void fail(StatusCode code, fmt::format_string<Arguments...> format,
                       Arguments&&... arguments) {
  throw Error(Status(code, fmt::format(format, std::forward<Arguments>(arguments)...)));
}

// Fails for bad input.
template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  fail(StatusCode::kInvalidArgument, format, std::forward<Arguments>(arguments)...);
}

// The exception that is being handled.
MINI_INFER_API Status current_status();

// Runs the body, and returns a Status, or a Result of what the body returns.
template <class Body>
auto capture(const Body& body) {
  using Value = decltype(body());
  using Outcome = std::conditional_t<std::is_void_v<Value>, Status, Result<Value>>;

  try {
    if constexpr (std::is_void_v<Value>) {
      body();
      return Outcome();
    } else {
      return Outcome(body());
    }
  } catch (...) {
    return Outcome(current_status());
  }
}

// Runs the body. If it fails, puts what describe() returns before the message.
template <class Describe, class Body>
decltype(auto) with_context(const Describe& describe, const Body& body) {
  try {
    return body();
  } catch (...) {
    const Status status = current_status();
    fail(status.code(), "{}: {}", describe(), status.message());
  }
}

// The same for a message that lacks its subject, such as "cannot be opened".
template <class Body>
decltype(auto) with_subject(std::string_view subject, const Body& body) {
  try {
    return body();
  } catch (...) {
    const Status status = current_status();
    fail(status.code(), "{} {}", subject, status.message());
  }
}

}  // namespace mini_infer
