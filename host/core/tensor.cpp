#include "mini_infer/core/tensor.h"

#include <algorithm>

#include "host/core/elements.h"
#include "host/core/error.h"
#include "host/core/limits.h"
#include "host/core/text.h"

namespace mini_infer {

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]", join(shape, ", ", [](int64_t dim) { return std::to_string(dim); }));
}

Result<size_t> byte_size(DataType dtype, const Shape& shape) {
  return capture([&] {
    int64_t bits = sdk::type_storage(dtype).bits;
    if (bits == 0) {
      fail(StatusCode::kNotImplemented, "tensors of {} are not supported", sdk::name_of(dtype));
    }
    if (shape.size() > MI_MAX_RANK) {
      refuse("a tensor has rank {}, and the limit is {}", shape.size(), +MI_MAX_RANK);
    }

    // The other dims of an empty tensor still give strides, so they must not overflow either.
    for (const int64_t dim : shape) {
      if (dim < 0) {
        refuse("the shape {} has a negative size", to_string(shape));
      }
      if (__builtin_mul_overflow(bits, std::max<int64_t>(dim, 1), &bits) ||
          bits / 8 > limits::kTensorBytes) {
        fail(StatusCode::kOutOfMemory, "a tensor of shape {} is too large", to_string(shape));
      }
    }
    return sdk::bytes_for(dtype, element_count(shape));
  });
}

Result<Tensor> Tensor::create(DataType dtype, Shape shape,
                              const std::shared_ptr<Allocator>& allocator) {
  return capture([&] {
    Storage storage = Storage::allocate(byte_size(dtype, shape).value(), allocator).value();
    Tensor tensor = create(dtype, std::move(shape), std::move(storage)).value();
    if (dtype == DataType::kString) {
      std::ranges::fill(tensor.elements<String>(), String());
    }
    return tensor;
  });
}

Result<Tensor> Tensor::create(DataType dtype, Shape shape, Storage storage) {
  return capture([&] {
    const size_t bytes = byte_size(dtype, shape).value();
    if (storage.bytes() < bytes) {
      refuse("{}{} needs {} bytes, but its storage has {}", sdk::name_of(dtype), to_string(shape),
             bytes, storage.bytes());
    }
    if (reinterpret_cast<uintptr_t>(storage.data()) % sdk::bytes_for(dtype, 1) != 0) {
      refuse("a tensor's storage is not aligned to its {} elements", sdk::name_of(dtype));
    }
    if (dtype == DataType::kString && !storage.device().is_cpu()) {
      refuse("strings must be in host memory, not on {}", storage.device().to_string());
    }

    Tensor tensor;
    tensor.dtype_ = dtype;
    tensor.shape_ = std::move(shape);
    tensor.size_ = element_count(tensor.shape_);
    tensor.storage_ = std::move(storage);
    return tensor;
  });
}

void Tensor::check_readable_as(DataType dtype) const {
  if (dtype != dtype_) {
    refuse("a tensor of {} was read as {}", sdk::name_of(dtype_), sdk::name_of(dtype));
  }
  if (!device().is_cpu()) {
    refuse("a tensor on {} was read on the host: copy it there first", device().to_string());
  }
}

}  // namespace mini_infer
