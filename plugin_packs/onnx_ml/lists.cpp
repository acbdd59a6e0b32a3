#include "plugin_packs/onnx_ml/lists.h"

#include <bit>

namespace mini_infer::onnx_ml {
namespace {

template <class T>
TensorField copied_list(const std::vector<T>& elements) {
  const int64_t count = std::ssize(elements);
  return TensorField({sizeof(mi_tensor), static_cast<mi_dtype>(kDataTypeOf<T>), 1, &count, nullptr,
                      kLinear, const_cast<T*>(elements.data())});
}

// Integers that are equal where the numbers are.
Integers identities_of(const Tensor& numbers) {
  if (!is_float(numbers.dtype())) {
    return numbers.to_vector<int64_t>();
  }

  Integers identities;
  identities.reserve(numbers.size());
  for (const double number : numbers.to_vector<double>()) {
    identities.push_back(std::bit_cast<int64_t>(std::isnan(number) ? NAN : number + 0));
  }
  return identities;
}

}  // namespace

TensorField list_of(const Integers& integers) {
  return copied_list(integers);
}

TensorField list_of(const std::vector<float>& floats) {
  return copied_list(floats);
}

TensorField list_of(const Strings& strings) {
  const OwnedStrings texts(strings);
  std::vector<String> elements(texts.size());
  for (size_t index = 0; index < texts.size(); ++index) {
    elements[index] = texts[index];
  }
  return copied_list(elements);
}

TensorField sole_list(const char* fields, std::initializer_list<TensorField> lists) {
  const auto is_given = [](const TensorField& list) { return list && list.tensor().size() > 0; };
  require(std::ranges::count_if(lists, is_given) == 1, "exactly one of ", fields, " must be given");
  return *std::ranges::find_if(lists, is_given);
}

void pick(const Tensor& list, std::span<const int64_t> positions, const OutputTensor& target,
          const TensorField& fallback) {
  const size_t size = size_of(list.dtype());
  const auto* elements = static_cast<const char*>(list.raw());
  auto* next = static_cast<char*>(target.raw());

  for (const int64_t position : positions) {
    std::memcpy(next, position >= 0 ? elements + position * size : fallback.tensor().raw(), size);
    next += size;
  }
}

Lookup::Lookup(const Tensor& keys, Repeated repeated) {
  const bool has_strings = keys.dtype() == DataType::kString;
  const Integers identities = has_strings ? Integers() : identities_of(keys);

  for (int64_t step = 0, count = keys.size(); step < count; ++step) {
    const int64_t position = repeated == Repeated::kFirst ? step : count - 1 - step;
    if (has_strings) {
      texts_.try_emplace(keys.data<String>()[position].view(), position);
    } else {
      numbers_.try_emplace(identities[position], position);
    }
  }
}

Integers Lookup::find(const Tensor& elements) const {
  if (elements.dtype() != DataType::kString) {
    Integers positions = identities_of(elements);
    std::ranges::transform(positions, positions.begin(), [&](int64_t each) { return find(each); });
    return positions;
  }

  Integers positions(elements.size());
  const auto* strings = elements.data<String>();
  for (size_t index = 0; index < positions.size(); ++index) {
    const auto found = texts_.find(strings[index].view());
    positions[index] = found != texts_.end() ? found->second : kNotFound;
  }
  return positions;
}

int64_t Lookup::find(int64_t integer) const {
  const auto found = numbers_.find(integer);
  return found != numbers_.end() ? found->second : kNotFound;
}

void set_classifier_outputs(ShapeContext& node, const TensorField& labels, int64_t scores) {
  const Dim rows = count_rows(node);
  node.set_output(0, labels.tensor().dtype(), {rows});
  node.set_output(1, DataType::kFloat32, {rows, scores});
}

}  // namespace mini_infer::onnx_ml
