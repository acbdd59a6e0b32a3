// What every crossing of the ABI needs: statuses in both directions, and structs of any age.
#pragma once

#include <algorithm>
#include <cstring>

#include "host/core/error.h"

namespace mini_infer {

// mi_host.fail and mi_host.last_error.
mi_status set_last_error(mi_status status, const char* message) noexcept;
const char* last_error() noexcept;

[[noreturn]] void throw_last_error(mi_status status);

// Throws what a pack's callback reported.
inline void check(mi_status status) {
  if (status != MI_OK) {
    throw_last_error(status);
  }
}

// Runs the body of a function that a pack has called.
template <class Body>
mi_status guarded(const Body& body) noexcept {
  const Status status = capture(body);
  const auto code = static_cast<mi_status>(status.code());
  return status.ok() ? MI_OK : set_last_error(code, status.message().c_str());
}

// A pack's struct in the host's own size. What an older pack lacks is zero.
template <class Struct>
Struct read_struct(const Struct* theirs) {
  if (theirs == nullptr || theirs->struct_size < sizeof(theirs->struct_size)) {
    refuse("a struct is null, or its struct_size is not set");
  }
  Struct ours{};
  std::memcpy(&ours, theirs, std::min<size_t>(theirs->struct_size, sizeof(Struct)));
  return ours;
}

// Fills as much of a pack's struct as both sides know.
template <class Struct>
void write_struct(Struct* theirs, Struct ours) {
  ours.struct_size = std::min<uint32_t>(theirs->struct_size, sizeof(Struct));
  std::memcpy(theirs, &ours, ours.struct_size);
}

inline std::string read_string(const char* text) {
  return text != nullptr ? text : "";
}

}  // namespace mini_infer
