// The operators that stand in for the fused ones at precision bf16. They take the same inputs. On
// the matrix unit, each tensor that is not a constant or a mask may be float32 or bfloat16.
#pragma once

#include "kernels/cpu/narrow/quantization.h"
#include "plugin_packs/common/fusion/attention.h"
#include "plugin_packs/common/fusion/integer_layer.h"

namespace mini_infer::cpu {

// Their fields are a fusion::LayerParam.
inline constexpr const char* kBFloat16Conv = "BFloat16Conv";
inline constexpr const char* kBFloat16Linear = "BFloat16Linear";

inline constexpr const char* kBFloat16Attention = "BFloat16Attention";

struct BFloat16AttentionParam : fusion::FusedAttentionParam {
  fusion::StorageParam output;

  void fields(sdk::Fields& field) {
    FusedAttentionParam::fields(field);
    field("output_dtype", output.dtype);
  }
};

inline bool is_float_of_either_size(sdk::Value value) {
  return value.dtype() == sdk::DataType::kFloat32 || value.dtype() == sdk::DataType::kBFloat16;
}

// A tensor of either size of float, from one of its elements on.
inline NarrowInput floats_of(const sdk::Tensor& tensor, int64_t first = 0) {
  return {static_cast<const std::byte*>(tensor.raw()) + first * size_of(tensor.dtype()),
          std::nullopt, tensor.dtype() == sdk::DataType::kBFloat16};
}

inline NarrowOutput floats_of(const sdk::OutputTensor& tensor) {
  return {tensor.raw(), std::nullopt, tensor.dtype() == sdk::DataType::kBFloat16};
}

}  // namespace mini_infer::cpu
