// Lets the profiler show a node's GFLOP/s. Include this beside sdk.h.
#pragma once

#include "mini_infer/abi/ext/work.h"
#include "mini_infer/sdk/schema.h"

namespace mini_infer::sdk {

// In a shape rule, for a product: each element of the result sums `depth` products.
inline void set_multiply_adds(ShapeContext& node, Shape result, Dim depth) {
  result.insert(result.end(), {depth, 2});
  detail::check(detail::extension<mi_work_api>(MI_EXT_WORK, MI_EXT_WORK_VERSION)
                    .set_operations(node.raw_inference(), static_cast<int32_t>(result.size()),
                                    detail::raw_dims(result).data()));
}

}  // namespace mini_infer::sdk
