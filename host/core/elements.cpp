#include "host/core/elements.h"

#include <numeric>

namespace mini_infer {

size_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies());
}

DataType widened_type(DataType dtype) {
  switch (dtype) {
    case DataType::kInt4:
    case DataType::kInt2:
      return DataType::kInt8;
    case DataType::kUInt4:
    case DataType::kUInt2:
      return DataType::kUInt8;
    default:
      return sdk::is_small(dtype) ? DataType::kFloat32 : dtype;
  }
}

Tensor widened(const Tensor& tensor) {
  if (!sdk::is_small(tensor.dtype())) {
    return tensor;
  }

  Tensor wide = Tensor::create(widened_type(tensor.dtype()), tensor.shape()).value();
  sdk::TypeList<int8_t, uint8_t, float>::visit(wide.dtype(), [&]<class T>(sdk::TypeTag<T>) {
    size_t index = 0;
    for (T& element : wide.elements<T>()) {
      element = static_cast<T>(sdk::read_small(tensor.dtype(), tensor.data(), index++));
    }
  });
  return wide;
}

unsigned nearest_code(DataType dtype, float value) {
  const auto distance = [&](unsigned code) {
    return std::abs(sdk::value_of_code(dtype, code) - value);
  };

  unsigned nearest = 0;
  for (unsigned code = 1; code < 1U << sdk::type_storage(dtype).bits; ++code) {
    nearest = distance(code) < distance(nearest) ? code : nearest;
  }
  return nearest;
}

}  // namespace mini_infer
