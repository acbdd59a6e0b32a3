// Between a callback of the ABI and Python: the GIL, objects' lives, and failures in both
// directions.
#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <atomic>
#include <functional>

#include "frontends/python/unlocked.h"
#include "mini_infer/abi.h"

namespace mini_infer::python {

namespace nb = nanobind;

// The table that every pack is handed. Set before the first is loaded.
extern std::atomic<const mi_host*> host_table;

inline const mi_host& host() {
  return *host_table.load();
}

template <class Api>
const Api& extension(const char* name, int32_t version) {
  return *static_cast<const Api*>(host().extension(name, version));
}

// An object that the host owns. The host may let go of it under a lock, or after Python has ended,
// so it is only released by a later callback.
class Kept {
 public:
  explicit Kept(nb::object object) : object_(object.release()) {}
  Kept(const Kept&) = delete;
  Kept& operator=(const Kept&) = delete;
  ~Kept();

  nb::handle get() const { return object_; }

 private:
  nb::handle object_;
};

// `explain` turns an exception into a status and a message.
void set_up_crossings(nb::object explain);

// Runs the body of a callback with the GIL.
mi_status in_python(const std::function<void()>& body) noexcept;

// Raises what a call to the host has reported, as a _core.Refusal.
void raise_unless_ok(mi_status status);

template <class... Objects>
nb::object call(nb::handle function, const Objects&... arguments) {
  const std::array<PyObject*, sizeof...(arguments)> pointers = {arguments.ptr()...};
  PyObject* result = call_until_exit(function.ptr(), pointers.data(), pointers.size());
  if (result == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(result);
}

// What the host hands to a callback is valid until that returns, but Python can keep it for longer.
class Access {
 public:
  void close() { is_open_ = false; }
  void require_open() const;

 private:
  bool is_open_ = true;
};

// An Access as a Python object, which is closed at the end of the scope.
template <class Kind>
class Lent {
 public:
  explicit Lent(Kind access) : object_(nb::cast(std::move(access))) {}
  Lent(const Lent&) = delete;
  Lent& operator=(const Lent&) = delete;
  ~Lent() { operator->()->close(); }

  PyObject* ptr() const { return object_.ptr(); }
  Kind* operator->() const { return nb::inst_ptr<Kind>(object_); }

 private:
  nb::object object_;
};

}  // namespace mini_infer::python
