#include "frontends/validator/probe.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "host/core/elements.h"
#include "host/core/error.h"
#include "host/core/string_pool.h"
#include "host/core/text.h"

namespace mini_infer::validator {
namespace {

Tensor repeated_to(const Tensor& source, const Shape& shape) {
  Tensor result = Tensor::create(source.dtype(), shape).value();
  const auto* from = static_cast<const char*>(source.data());
  auto* to = static_cast<char*>(result.data());
  if (source.bytes() == 0) {
    std::fill_n(to, result.bytes(), 0);
  } else {
    for (size_t done = 0; done < result.bytes(); done += source.bytes()) {
      std::memcpy(to + done, from, std::min(source.bytes(), result.bytes() - done));
    }
  }
  return with_own_text(result);
}

}  // namespace

std::string Probe::describe() const {
  const std::string list = join(inputs, ", ", [](const Input& input) {
    const auto& [tensor, is_constant] = input;
    return tensor ? fmt::format("{}{}{}", is_constant ? "constant " : "", name_of(tensor.dtype()),
                                to_string(tensor.shape()))
                  : "none";
  });
  return converter != nullptr ? fmt::format("{} to {}", list, name_of(converts_to)) : list;
}

Probe Probe::with_other_data(uint32_t seed) const {
  Probe other = *this;
  for (auto& [tensor, is_constant] : other.inputs) {
    if (tensor && !is_constant && is_float(tensor.dtype())) {
      tensor = random_tensor(tensor.dtype(), tensor.shape(), seed = seed * 31 + 101);
    }
  }
  return other;
}

Probe Probe::resized(int64_t from, int64_t to, bool only_batch) const {
  Probe other = *this;
  for (auto& [tensor, is_constant] : other.inputs) {
    if (tensor && !tensor.shape().empty() && !(only_batch && is_constant)) {
      Shape shape = tensor.shape();
      std::replace(shape.begin(), only_batch ? shape.begin() + 1 : shape.end(), from, to);
      tensor = repeated_to(tensor, shape);
    }
  }
  return other;
}

Tensor random_tensor(DataType dtype, const Shape& shape, uint32_t seed) {
  std::mt19937 random(seed);
  if (dtype == DataType::kString) {
    return made_up_strings(shape, std::ref(random));
  }

  const auto draw = [&]() -> float {
    if (is_float(dtype)) {
      return static_cast<float>(static_cast<int>(random() % 128) * 2 - 127) / 64;
    }
    return static_cast<float>(dtype == DataType::kBool ? random() % 2 : 1 + random() % 3);
  };

  Tensor tensor = Tensor::create(dtype, shape).value();
  std::memset(tensor.data(), 0, tensor.bytes());
  for (size_t index = 0; index < tensor.size() && sdk::is_small(dtype); ++index) {
    sdk::write_code(dtype, tensor.data(), index, sdk::code_of_value(dtype, draw()));
  }
  sdk::AllTypes::visit(dtype, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    std::generate_n(static_cast<T*>(tensor.data()), tensor.size(),
                    [&] { return static_cast<T>(draw()); });
  });
  return tensor;
}

Tensor coarsened(const Tensor& tensor) {
  if (tensor.dtype() != DataType::kFloat32) {
    return tensor;
  }
  static constexpr float kLargestInBoth = 65280;

  Tensor result = Tensor::create(tensor.dtype(), tensor.shape()).value();
  const auto elements = tensor.elements<const float>();
  std::transform(elements.begin(), elements.end(), result.elements<float>().begin(), [](float x) {
    const float finite = std::clamp(x, -kLargestInBoth, kLargestInBoth);
    return std::isfinite(x) ? float{Half(float{BFloat16(finite)})} : x;
  });
  return result;
}

}  // namespace mini_infer::validator
