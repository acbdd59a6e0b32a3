// Work on tensors in a device's memory, through the back end of any session that has the device.
#pragma once

#include <functional>

#include "mini_infer/backends/backend.h"

namespace mini_infer::python {

// cudaStreamLegacy, which is the stream that DLPack's producers are asked to hand over to.
inline void* const kDlpackStream = reinterpret_cast<void*>(1);  // NOLINT(performance-no-int-to-ptr)

// The caller of each of these holds the GIL.
void remember_backend(const std::shared_ptr<Backend>& backend);

// In new memory, on the tensor's own device or in host memory. It comes after DLPack's stream.
Tensor copy_tensor(const Tensor& tensor, bool to_host);

// With the device as the thread's current one, if any session has it.
void call_on_device(const Device& device, const std::function<void()>& body);

}  // namespace mini_infer::python
