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

template <class Part>
std::string to_text(const Part& part) {
  if constexpr (std::is_same_v<Part, DataType>) {
    return name_of(part);
  } else if constexpr (std::is_arithmetic_v<Part>) {
    return std::to_string(part);
  } else {
    return std::string(part);
  }
}

// Throws what a host call reported.
inline void check(mi_status status) {
  if (status != MI_OK) {
    throw Error(status, host->last_error());
  }
}

// Runs the body of a callback, letting no exception out.
template <class Body>
mi_status guarded(Body&& body) noexcept {
  try {
    body();
    return MI_OK;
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

}  // namespace detail

// Joins strings, numbers and data types into a message.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  ((text += detail::to_text(parts)), ...);
  return text;
}

template <class... Parts>
[[noreturn]] __attribute__((cold, noinline)) void fail(mi_status status, const Parts&... message) {
  throw Error(status, concat(message...));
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
