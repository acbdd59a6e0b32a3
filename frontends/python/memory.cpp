#include "frontends/python/memory.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <bit>
#include <mutex>

#include "frontends/python/devices.h"
#include "frontends/python/unlocked.h"
#include "host/backends/device_backend.h"
#include "host/core/error.h"
#include "mini_infer/mini_infer.h"

namespace mini_infer::python {
namespace {

namespace nb = nanobind;

// Strings are pointers to text, which no caller's bytes may pass for.
DataType plain_type(int code) {
  const auto dtype = static_cast<DataType>(code);
  if (dtype == DataType::kString) {
    refuse("strings have no fixed size, and cannot lie in a buffer");
  }
  return dtype;
}

// Each call returns when its work is done.
class DeviceMemory {
 public:
  explicit DeviceMemory(const std::shared_ptr<Backend>& backend)
      : backend_(std::dynamic_pointer_cast<DeviceBackend>(backend)), stream_(*backend_) {}

  Tensor zeros(int type_code, const Shape& shape) {
    Tensor tensor;
    on_stream([&] {
      tensor = Tensor::create(plain_type(type_code), shape, backend_).value();
      stream_.fill(tensor.data(), 0, tensor.bytes());
    });
    return tensor;
  }

  // Each is on this device or in host memory, and at least one is on this device.
  void copy(const Tensor& destination, const Tensor& source) {
    if (plain_type(static_cast<int>(source.dtype())) != destination.dtype() ||
        source.size() != destination.size()) {
      refuse("{}{} cannot be copied to {}{}", name_of(source.dtype()), to_string(source.shape()),
             name_of(destination.dtype()), to_string(destination.shape()));
    }

    const CopyDirection direction = direction_between(holds(source), holds(destination));
    on_stream([&] {
      if (backend_->device().type == "cuda") {
        stream_.wait_for_native(kDlpackStream);
      }
      stream_.copy(destination.data(), source.data(), source.bytes(), direction);
    });
  }

  // Freeing waits for every stream of the device, and leaves a neighbour's recording alone.
  void wait_for_device() {
    on_stream([&] { Storage::allocate(1, backend_).value(); });
  }

 private:
  bool holds(const Tensor& tensor) const {
    if (!tensor.device().is_cpu() && tensor.device() != backend_->device()) {
      refuse("a tensor on {} cannot be copied by {}", tensor.device().to_string(),
             backend_->device().to_string());
    }
    return tensor.device() == backend_->device();
  }

  void on_stream(const std::function<void()>& queue_work) {
    // A driver may hang on any call from the child.
    if (!backend_->device().is_cpu() && getpid() != process_) {
      fail(StatusCode::kBackend,
           "{} cannot be used after a fork: start processes with the 'spawn' method",
           backend_->device().to_string());
    }

    const Unlocked unlocked;
    const std::scoped_lock lock(mutex_);
    const auto active = backend_->activate();
    queue_work();
    stream_.synchronize();
  }

  std::shared_ptr<DeviceBackend> backend_;
  Stream stream_;
  ForkSafeMutex mutex_;
  pid_t process_ = getpid();
};

// It is never closed, since a forked child and an exiting process cannot safely do so.
DeviceMemory* open_memory(const RunConfig& config) {
  const std::shared_ptr<Backend> backend = [&] {
    const Unlocked unlocked;
    const PluginRegistry registry = PluginRegistry::load(config.engine).value();
    return BackendFactory::create(config.engine.device, registry).value();
  }();
  remember_backend(backend);
  return new DeviceMemory(backend);
}

Tensor tensor_at(uintptr_t address, int type_code, const Shape& shape, const std::string& device) {
  const DataType dtype = plain_type(type_code);
  const size_t bytes = byte_size(dtype, shape).value();
  if (address == 0 && bytes > 0) {
    refuse("the buffer's address is 0");
  }

  Storage storage =
      Storage::borrow(std::bit_cast<void*>(address), bytes, Device::parse(device).value());
  return Tensor::create(dtype, shape, std::move(storage)).value();
}

// The same bytes, which it keeps alive, as elements of another type.
Tensor reinterpret(const Tensor& tensor, int type_code) {
  plain_type(static_cast<int>(tensor.dtype()));
  return Tensor::create(plain_type(type_code), tensor.shape(), tensor.storage()).value();
}

}  // namespace

void bind_memory(nb::module_& module) {
  nb::class_<DeviceMemory>(module, "DeviceMemory")
      .def_static("open", open_memory, nb::rv_policy::reference)
      .def("zeros", &DeviceMemory::zeros)
      .def("copy", &DeviceMemory::copy)
      .def("wait_for_device", &DeviceMemory::wait_for_device);

  module.def("tensor_at", tensor_at);
  module.def("reinterpret", reinterpret);
}

}  // namespace mini_infer::python
