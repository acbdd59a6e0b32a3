#include "frontends/cli/tensors.h"

#include <algorithm>

#include "host/core/elements.h"
#include "host/core/error.h"
#include "host/core/string_pool.h"

namespace mini_infer::cli {

std::string describe(const Tensor& tensor) {
  return sdk::name_of(tensor.dtype()) + to_string(tensor.shape());
}

std::vector<double> to_doubles(const Tensor& stored, size_t most) {
  const Tensor tensor = widened(stored);
  std::vector<double> values(std::min(tensor.size(), most));
  sdk::AllTypes::visit(tensor.dtype(), [&](auto tag) {
    const auto* elements = static_cast<const typename decltype(tag)::Type*>(tensor.data());
    std::copy_n(elements, values.size(), values.data());
  });
  return values;
}

bool can_concatenate(const Tensor& first, const Tensor& second) {
  const Shape& a = first.shape();
  const Shape& b = second.shape();
  return !a.empty() && a.size() == b.size() && std::equal(a.begin() + 1, a.end(), b.begin() + 1);
}

Tensor concatenate(const std::vector<Tensor>& parts) {
  Shape shape = parts.front().shape();
  for (size_t index = 1; index < parts.size(); ++index) {
    if (!can_concatenate(parts.front(), parts[index])) {
      refuse("{} and {} cannot be joined along their first axis", describe(parts.front()),
             describe(parts[index]));
    }
    shape.front() += parts[index].shape().front();
  }

  Tensor whole = Tensor::create(parts.front().dtype(), shape).value();
  size_t filled = 0;
  for (const Tensor& part : parts) {
    sdk::copy_elements(whole.dtype(), part.data(), 0, whole.data(), filled, part.size());
    filled += part.size();
  }
  return with_own_text(whole);
}

Tensor copy_row(const Tensor& tensor, size_t row) {
  Shape shape = tensor.shape();
  shape.front() = 1;

  Tensor copy = Tensor::create(tensor.dtype(), shape).value();
  sdk::copy_elements(copy.dtype(), tensor.data(), row * copy.size(), copy.data(), 0, copy.size());
  return with_own_text(copy);
}

Tensor first_rows(const Tensor& tensor, int64_t rows) {
  Shape shape = tensor.shape();
  shape.front() = rows;
  return Tensor::create(tensor.dtype(), shape, tensor.storage()).value();
}

Tensor elements_of(const Datum& value) {
  const auto* map = std::get_if<Container>(&value);
  return map != nullptr ? map->items.back() : std::get<Tensor>(value);
}

}  // namespace mini_infer::cli
