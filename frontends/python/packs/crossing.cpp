#include "frontends/python/packs/crossing.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <atomic>

#include "host/core/error.h"

namespace mini_infer::python {

std::atomic<const mi_host*> host_table = nullptr;

namespace {

// Neither is ever released, as a thread may need them while Python ends.
nb::handle refusal_type;
nb::handle explain_exception;

// What the host has let go of. A list without a lock is whole at any moment of a fork.
struct Discarded {
  nb::handle object;
  Discarded* next;
};

std::atomic<Discarded*> discarded = nullptr;

void release_discarded() {
  for (Discarded* item = discarded.exchange(nullptr); item != nullptr;) {
    item->object.dec_ref();
    delete std::exchange(item, item->next);
  }
}

// KeyboardInterrupt or SystemExit, on its way through the engine as a cancellation.
thread_local PyObject* interruption = nullptr;

void raise_interruption(const std::exception_ptr& exception, void* /*unused*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const nb::object kept = nb::steal(std::exchange(interruption, nullptr));
    if (!kept || error.status().code() != StatusCode::kCancelled) {
      throw;
    }
    PyErr_SetObject(kept.type().ptr(), kept.ptr());
  }
}

mi_status report(const nb::python_error& error) {
  const auto [status, message] =
      nb::cast<std::pair<mi_status, nb::bytes>>(call(explain_exception, error.value()));

  if (!error.matches(PyExc_Exception)) {
    Py_XDECREF(std::exchange(interruption, error.value().inc_ref().ptr()));
  }
  return host().fail(status, message.c_str());
}

}  // namespace

Kept::~Kept() {
  auto* item = new (std::nothrow) Discarded{object_, discarded};
  while (item != nullptr && !discarded.compare_exchange_weak(item->next, item)) {
  }
}

void set_up_crossings(nb::object explain) {
  explain_exception = explain.release();
  refusal_type = nb::object(nb::module_::import_("mini_infer._core").attr("Refusal")).release();
  nb::register_exception_translator(raise_interruption);
}

mi_status in_python(const std::function<void()>& body) noexcept {
  const Result<mi_status> status = capture([&]() -> mi_status {
    const Relocked gil;
    release_discarded();
    try {
      body();
      return MI_OK;
    } catch (const nb::python_error& error) {
      return report(error);
    }
  });

  const Status& failure = status.status();
  return status.ok()
             ? status.value()
             : host().fail(static_cast<mi_status>(failure.code()), failure.message().c_str());
}

void raise_unless_ok(mi_status status) {
  if (status != MI_OK) {
    PyErr_SetObject(refusal_type.ptr(),
                    nb::make_tuple(status, nb::bytes(host().last_error())).ptr());
    throw nb::python_error();
  }
}

void Access::require_open() const {
  if (!is_open_) {
    throw std::runtime_error(
        "a node, a value or a size was used after the function that was given it had returned");
  }
}

}  // namespace mini_infer::python
