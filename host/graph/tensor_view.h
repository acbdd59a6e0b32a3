// An mi_tensor, with the dims and strides that it points to.
#pragma once

#include <vector>

#include "mini_infer/abi/base.h"
#include "mini_infer/core/tensor.h"

namespace mini_infer {

class TensorView {
 public:
  TensorView() = default;

  // The layout's name must outlive the view. A dim of -1 is one that is not known yet.
  TensorView(DataType dtype, const Shape& shape, const char* layout, void* data = nullptr);

  explicit TensorView(const Tensor& tensor)
      : TensorView(tensor.dtype(), tensor.shape(), MI_LAYOUT_LINEAR, tensor.data()) {}

  // Moving keeps the vector's buffer, and so the pointers; copying would not.
  TensorView(TensorView&&) = default;
  TensorView& operator=(TensorView&&) = default;

  const mi_tensor* get() const { return &tensor_; }
  DataType dtype() const { return static_cast<DataType>(tensor_.dtype); }
  std::span<const int64_t> dims() const {
    return {tensor_.dims, static_cast<size_t>(std::max(tensor_.rank, 0))};
  }
  Shape shape() const { return {dims().begin(), dims().end()}; }
  void* data() const { return tensor_.data; }
  void set_data(void* data) { tensor_.data = data; }
  void set_late_rank() { tensor_.rank = MI_LATE_RANK; }
  void set_quantization(const mi_quantization* scales) { tensor_.quantization = scales; }

  bool is_empty() const;

  // Whether a dim or the rank is not known yet.
  bool is_open() const;

 private:
  std::vector<int64_t> dims_and_strides_;
  mi_tensor tensor_{};
};

// Of a pack's linear tensor in host memory.
Tensor copy_of(const mi_tensor& source);

}  // namespace mini_infer
