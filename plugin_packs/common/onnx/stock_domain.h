#pragma once

namespace mini_infer::onnx_ops {

// The domain of what the standard cannot express. Only rewrites make these nodes, for any device.
inline constexpr const char* kStockDomain = "mini_infer";

}  // namespace mini_infer::onnx_ops
