#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "mini_infer/core/storage.h"
#include "mini_infer/sdk/types.h"

namespace mini_infer {

using sdk::BFloat16;
using sdk::DataType;
using sdk::Half;
using sdk::Precision;
using sdk::String;

using Shape = std::vector<int64_t>;

// "[1, 3, 224, 224]"
MINI_INFER_API std::string to_string(const Shape& shape);

// Fails for an unsupported type, a negative dim, or a size that overflows.
MINI_INFER_API Result<size_t> byte_size(DataType dtype, const Shape& shape);

// Dense and row-major; elements of less than a byte are packed as in ONNX.
// A handle: copies share the elements.
class MINI_INFER_API Tensor {
 public:
  Tensor() = default;

  // Strings start empty. Other elements are not initialised.
  static Result<Tensor> create(DataType dtype, Shape shape,
                               const std::shared_ptr<Allocator>& allocator = Allocator::host());

  // Over existing bytes, which must be enough and aligned to the element.
  static Result<Tensor> create(DataType dtype, Shape shape, Storage storage);

  // It owns a copy of the texts, as every tensor of strings that the library returns does. Read
  // them with elements<const String>().
  static Result<Tensor> of_strings(Shape shape, const std::vector<std::string_view>& texts);

  // False for one that was only default-constructed.
  explicit operator bool() const { return dtype_ != DataType::kUndefined; }

  DataType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Storage& storage() const { return storage_; }
  const Device& device() const { return storage_.device(); }
  size_t size() const { return size_; }
  size_t bytes() const { return sdk::bytes_for(dtype_, size_); }
  void* data() const { return storage_.data(); }

  // Throws an Error for another type, or for a tensor that is not in host memory.
  template <class T>
  std::span<T> elements() const {
    check_readable_as(sdk::kDataTypeOf<std::remove_const_t<T>>);
    return {static_cast<T*>(data()), size_};
  }

 private:
  void check_readable_as(DataType dtype) const;

  DataType dtype_ = DataType::kUndefined;
  Shape shape_;
  size_t size_ = 0;
  Storage storage_;
};

}  // namespace mini_infer
