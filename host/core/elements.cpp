#include "host/core/elements.h"

#include <array>

namespace mini_infer {

size_t element_count(const Shape& shape) {
  size_t count = 1;
  for (const int64_t size : shape) {
    count *= static_cast<size_t>(size);
  }
  return count;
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

Tensor made_up_strings(const Shape& shape, const std::function<size_t()>& draw) {
  // Numbers too, since a model may cast them.
  constexpr std::array kTexts = {"1", "25", "-3", "0", "7"};

  std::vector<std::string_view> texts(byte_size(DataType::kString, shape).value() / sizeof(String));
  std::ranges::generate(texts, [&] { return kTexts[draw() % kTexts.size()]; });
  return Tensor::of_strings(shape, texts).value();
}

std::optional<size_t> first_different_string(const Tensor& first, const Tensor& second) {
  const auto elements = first.elements<const String>();
  const auto different = std::ranges::mismatch(elements, second.elements<const String>(), {},
                                               &String::view, &String::view)
                             .in1;
  return different != elements.end() ? std::optional<size_t>(different - elements.begin())
                                     : std::nullopt;
}

}  // namespace mini_infer
