// For the accept of a plugin with kQuantized. Include this beside sdk.h.
#pragma once

#include "mini_infer/abi/ext/quantized.h"
#include "mini_infer/sdk/graph.h"

namespace mini_infer::sdk {

// The inputs come first, then the outputs. Null for a tensor that is not quantised.
inline const mi_quantization* quantization_of(Node node, int port) {
  return detail::extension<mi_quantized_api>(MI_EXT_QUANTIZED, MI_EXT_QUANTIZED_VERSION)
      .quantization(node.raw(), port);
}

}  // namespace mini_infer::sdk
