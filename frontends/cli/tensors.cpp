#include "frontends/cli/tensors.h"

#include <algorithm>

#include "host/core/error.h"

namespace mini_infer::cli {

std::string describe(const Tensor& tensor) {
  return sdk::name_of(tensor.dtype()) + to_string(tensor.shape());
}

std::vector<double> to_doubles(const Tensor& tensor, size_t most) {
  std::vector<double> values(std::min(tensor.size(), most));
  sdk::AllTypes::visit(tensor.dtype(), [&](auto tag) {
    const auto* elements = static_cast<const typename decltype(tag)::Type*>(tensor.data());
    std::copy_n(elements, values.size(), values.data());
  });
  return values;
}

Tensor concatenate(const std::vector<Tensor>& parts) {
  Shape shape = parts.front().shape();
  for (size_t index = 1; index < parts.size(); ++index) {
    const Shape& next = parts[index].shape();
    if (shape.empty() || next.size() != shape.size() ||
        !std::equal(next.begin() + 1, next.end(), shape.begin() + 1)) {
      refuse("{} and {} cannot be joined along their first axis", describe(parts.front()),
             describe(parts[index]));
    }
    shape.front() += next.front();
  }

  Tensor whole = Tensor::create(parts.front().dtype(), shape).value();
  auto* end = static_cast<char*>(whole.data());
  for (const Tensor& part : parts) {
    end = std::copy_n(static_cast<const char*>(part.data()), part.bytes(), end);
  }
  return whole;
}

Tensor first_rows(const Tensor& tensor, int64_t rows) {
  Shape shape = tensor.shape();
  shape.front() = rows;
  return Tensor::create(tensor.dtype(), shape, tensor.storage()).value();
}

}  // namespace mini_infer::cli
