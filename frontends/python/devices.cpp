#include "frontends/python/devices.h"

#include <cstring>

#include "frontends/python/unlocked.h"
#include "host/backends/device_backend.h"
#include "host/core/error.h"
#include "host/core/string_pool.h"

namespace mini_infer::python {
namespace {

// A result keeps its back end alive, so there is one here for as long as anything needs it.
std::vector<std::weak_ptr<DeviceBackend>> known_backends;

std::shared_ptr<DeviceBackend> find_backend(const Device& device) {
  for (const std::weak_ptr<DeviceBackend>& known : known_backends) {
    if (auto backend = known.lock(); backend && backend->device() == device) {
      return backend;
    }
  }
  return nullptr;
}

}  // namespace

void remember_backend(const std::shared_ptr<Backend>& backend) {
  std::erase_if(known_backends, [](const auto& known) { return known.expired(); });
  known_backends.push_back(std::dynamic_pointer_cast<DeviceBackend>(backend));
}

Tensor copy_tensor(const Tensor& tensor, bool to_host) {
  if (tensor.dtype() == DataType::kString) {
    return with_own_text(tensor);
  }
  if (tensor.device().is_cpu()) {
    Tensor copy = Tensor::create(tensor.dtype(), tensor.shape()).value();
    std::copy_n(static_cast<const std::byte*>(tensor.data()), tensor.bytes(),
                static_cast<std::byte*>(copy.data()));
    return copy;
  }

  const std::shared_ptr<DeviceBackend> backend = find_backend(tensor.device());
  if (!backend) {
    refuse("it is on {}, where no session runs", tensor.device().to_string());
  }

  const Unlocked unlocked;
  const auto active = backend->activate();
  Tensor copy =
      Tensor::create(tensor.dtype(), tensor.shape(), to_host ? Allocator::host() : backend).value();
  Stream stream(*backend);
  if (tensor.device().type == "cuda") {
    stream.wait_for_native(kDlpackStream);
  }
  stream.copy(copy.data(), tensor.data(), tensor.bytes(), direction_between(true, !to_host));
  stream.synchronize();
  return copy;
}

void call_on_device(const Device& device, const std::function<void()>& body) {
  const std::shared_ptr<DeviceBackend> backend = find_backend(device);
  if (!backend) {
    body();
    return;
  }
  const auto active = backend->activate();
  body();
}

}  // namespace mini_infer::python
