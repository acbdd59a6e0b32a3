// Inside a pack, failures are exceptions. At the ABI they become statuses, and back.
#pragma once

#include <new>
#include <stdexcept>
#include <string>
#include <string_view>

#include "mini_infer/abi.h"
#include "mini_infer/sdk/types.h"

// Each pack has its own copy of such a thing, whatever flags it was compiled with.
#define MINI_INFER_PER_PACK __attribute__((visibility("hidden")))

namespace mini_infer::sdk {

// What fail and require throw. It becomes a status and a message before it can cross the ABI.
class Error : public std::runtime_error {
 public:
  Error(mi_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  mi_status status() const { return status_; }

 private:
  mi_status status_;
};

namespace detail {

MINI_INFER_PER_PACK inline const mi_host* host = nullptr;

// One piece of a message. Checks are everywhere, so all that a check expands to is a list of these.
class Part {
 public:
  Part(std::string_view text) : text_(text) {}
  Part(const std::string& text) : text_(text) {}
  Part(const char* text) : text_(text) {}
  Part(DataType type) : text_(name_of(type)) {}

  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  Part(const Number& number) : number_(&number) {
    write_ = [](const void* each) { return std::to_string(*static_cast<const Number*>(each)); };
  }

  std::string to_string() const { return write_ != nullptr ? write_(number_) : std::string(text_); }

 private:
  std::string_view text_;
  const void* number_ = nullptr;
  std::string (*write_)(const void*) = nullptr;
};

__attribute__((cold, noinline)) inline std::string join(std::initializer_list<Part> parts) {
  std::string text;
  for (const Part& part : parts) {
    text += part.to_string();
  }
  return text;
}

[[noreturn]] __attribute__((cold, noinline)) inline void throw_error(
    mi_status status, std::initializer_list<Part> parts) {
  throw Error(status, join(parts));
}

// Reports the exception that is being handled.
__attribute__((cold, noinline)) inline mi_status report_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return host->fail(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return host->fail(MI_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return host->fail(MI_RUNTIME_ERROR, error.what());
  } catch (...) {
    return host->fail(MI_UNKNOWN_ERROR, "an exception of an unknown type");
  }
}

// Throws what a host call reported.
inline void check(mi_status status) {
  if (status != MI_OK) {
    throw_error(status, {host->last_error()});
  }
}

// Runs the body of a callback, letting no exception out.
template <class Body>
mi_status guarded(Body&& body) noexcept {
  try {
    body();
    return MI_OK;
  } catch (...) {
    return report_exception();
  }
}

}  // namespace detail

// Joins strings, numbers and data types into a message.
template <class... Parts>
std::string concat(const Parts&... parts) {
  return detail::join({parts...});
}

template <class... Parts>
[[noreturn]] __attribute__((cold, noinline)) void fail(mi_status status, const Parts&... message) {
  detail::throw_error(status, {message...});
}

// Refuses a node or its data. The host adds the names of the node and the pack.
template <class... Parts>
void require(bool condition, const Parts&... message) {
  if (!condition) {
    fail(MI_INVALID_ARGUMENT, message...);
  }
}

template <class... Parts>
void log(mi_log_level level, const Parts&... message) {
  detail::host->log(level, concat(message...).c_str());
}

namespace detail {

template <class Api>
const Api& extension(const char* name, int32_t version) {
  const void* api = host->extension(name, version);
  if (api == nullptr) {
    fail(MI_NOT_IMPLEMENTED, "it needs the extension ", name, ", version ", version,
         ", which this Mini-Infer lacks");
  }
  return *static_cast<const Api*>(api);
}

}  // namespace detail
}  // namespace mini_infer::sdk
