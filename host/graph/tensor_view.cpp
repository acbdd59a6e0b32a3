#include "host/graph/tensor_view.h"

#include <algorithm>
#include <string_view>

namespace mini_infer {

TensorView::TensorView(DataType dtype, const Shape& shape, const char* layout, void* data)
    : dims_and_strides_(2 * shape.size() + 1) {
  const auto rank = static_cast<int>(shape.size());
  int64_t* dims = dims_and_strides_.data();
  int64_t* strides = dims + rank;
  std::copy(shape.begin(), shape.end(), dims);

  tensor_ = {sizeof(mi_tensor), static_cast<mi_dtype>(dtype), rank, dims, nullptr, layout, data};

  const bool channels_last = std::string_view(layout) == MI_LAYOUT_CHANNELS_LAST;
  if (!channels_last && std::string_view(layout) != MI_LAYOUT_LINEAR) {
    return;
  }

  int64_t stride = 1;
  const auto place = [&](int axis) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(dims[axis], 1);
  };
  if (channels_last) {
    place(1);
  }
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (!channels_last || axis != 1) {
      place(axis);
    }
  }
  tensor_.strides = strides;
}

bool TensorView::is_empty() const {
  return std::find(dims().begin(), dims().end(), 0) != dims().end();
}

bool TensorView::is_open() const {
  return tensor_.rank == MI_LATE_RANK ||
         std::find(dims().begin(), dims().end(), -1) != dims().end();
}

Tensor copy_of(const mi_tensor& source) {
  const Shape shape(source.dims, source.dims + source.rank);
  Tensor copy = Tensor::create(static_cast<DataType>(source.dtype), shape).value();
  std::copy_n(static_cast<const char*>(source.data), copy.bytes(), static_cast<char*>(copy.data()));
  return copy;
}

}  // namespace mini_infer
