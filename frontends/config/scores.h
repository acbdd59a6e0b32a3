// A model's scores as plain numbers, whatever their type.
#pragma once

#include <algorithm>
#include <cmath>

#include "host/core/elements.h"

namespace mini_infer {

inline std::vector<double> row_of(const Tensor& tensor, size_t start, size_t length) {
  std::vector<double> row(length);
  for (size_t index = 0; index < length && sdk::is_small(tensor.dtype()); ++index) {
    row[index] = sdk::read_small(tensor.dtype(), tensor.data(), start + index);
  }
  sdk::AllTypes::visit(tensor.dtype(), [&](auto tag) {
    const auto elements = tensor.elements<const typename decltype(tag)::Type>();
    std::copy_n(elements.data() + start, length, row.data());
  });
  return row;
}

inline void softmax(std::span<double> scores) {
  const double largest = *std::max_element(scores.begin(), scores.end());

  double sum = 0;
  for (double& score : scores) {
    score = std::exp(score - largest);
    sum += score;
  }
  for (double& score : scores) {
    score /= sum;
  }
}

}  // namespace mini_infer
