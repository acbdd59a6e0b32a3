#include "kernels/cpu/attention.h"

#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/common/fusion/attention.h"

namespace mini_infer::cpu {
namespace {

using fusion::kKey;
using fusion::kMask;
using fusion::kQuery;
using fusion::kValue;

struct FusedAttention : sdk::CPUPlugin<FusedAttention, fusion::FusedAttentionParam> {
  AttentionShape configure(const sdk::Setup& setup) const {
    AttentionShape shape{.batch = setup.input(kQuery).dim(0),
                         .heads = param().heads,
                         .queries = setup.input(kQuery).dim(1),
                         .keys = setup.input(kKey).dim(1),
                         .head_size = param().head_size,
                         .value_size = param().head_size,
                         .query_stride = setup.input(kQuery).dim(2),
                         .key_stride = setup.input(kKey).dim(2),
                         .value_stride = setup.input(kValue).dim(2),
                         .scale = param().scale,
                         .zero_nan_rows = param().zero_nan_rows,
                         .zero_masked_rows = param().zero_masked_rows};
    if (setup.has_input(kMask)) {
      const auto [batch, head, query, key] = fusion::mask_strides(setup.input(kMask));
      shape.mask_strides = {batch, head, query, key};
    }
    setup.reserve_workspace(shape.workspace_size(setup.thread_count()) * sizeof(float));
    return shape;
  }

  void enqueue(const sdk::Call& call, const AttentionShape& shape) const {
    const auto operand = [&](int input) {
      return call.input(input).data<float>() + param().offsets[input];
    };
    attention(shape,
              {.query = operand(kQuery),
               .key = operand(kKey),
               .value = operand(kValue),
               .mask = optional_floats(call, kMask),
               .output = call.output().data<float>(),
               .workspace = call.workspace<float>()},
              parallel_of(call));
  }
};

MINI_INFER_ON_LOAD fusion::register_fused_attention(fusion::kCpu);
REGISTER_PLUGIN(FusedAttention, fusion::kCpu.domain, fusion::kFusedAttention);

}  // namespace
}  // namespace mini_infer::cpu
