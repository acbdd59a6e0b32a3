// What linear models and support vector machines share.
#pragma once

#include "kernels/cpu/ml/projection.h"
#include "plugin_packs/onnx_ml/lists.h"

namespace mini_infer::onnx_ml {

// Refuses a field that is not `rows` rows of equal length.
inline void require_matrix(const char* field, const std::vector<float>& items, int64_t rows) {
  require(rows > 0 && !items.empty() && std::ssize(items) % rows == 0, field, " has ", items.size(),
          " items, which do not make ", rows, " rows of equal length");
}

// Writes the projections of input 0.
inline void project(const Call& call, const cpu::Projection& projection, float* y) {
  const Rows<float> x(call);
  x.require_width(projection.features());
  projection.apply(x.data(), x.count(), y, parallel_of(call));
}

inline int64_t first_highest(std::span<const float> scores) {
  return std::ranges::max_element(scores) - scores.begin();
}

}  // namespace mini_infer::onnx_ml
