// The lists of opt-in types that our registrations accept.
#pragma once

#include <vector>

#include "mini_infer/sdk/types.h"

namespace mini_infer::onnx_ops {

inline std::vector<sdk::DataType> small_types() {
  using enum sdk::DataType;
  return {kFloat8E4M3FN, kFloat8E4M3FNUZ, kFloat8E5M2, kFloat8E5M2FNUZ, kFloat8E8M0,
          kFloat4E2M1,   kInt4,           kUInt4,      kInt2,           kUInt2};
}

// Those whose elements are whole bytes, so that any code which moves elements takes them.
inline std::vector<sdk::DataType> movable_types() {
  using enum sdk::DataType;
  return {kString, kFloat8E4M3FN, kFloat8E4M3FNUZ, kFloat8E5M2, kFloat8E5M2FNUZ, kFloat8E8M0};
}

inline std::vector<sdk::DataType> opt_in_types() {
  std::vector<sdk::DataType> types = small_types();
  types.insert(types.end(), {sdk::DataType::kString, sdk::DataType::kMap});
  return types;
}

}  // namespace mini_infer::onnx_ops
