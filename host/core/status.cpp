#include <new>

#include "host/core/error.h"

namespace mini_infer {

void Status::check() const {
  if (!ok()) {
    throw Error(*this);
  }
}

Status current_status() {
  try {
    throw;
  } catch (const Error& error) {
    return error.status();
  } catch (const std::bad_alloc&) {
    return {StatusCode::kOutOfMemory, "out of memory"};
  } catch (const std::exception& error) {
    return {StatusCode::kRuntime, error.what()};
  } catch (...) {
    return {StatusCode::kUnknown, "an exception of an unknown type"};
  }
}

}  // namespace mini_infer
