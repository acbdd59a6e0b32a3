#pragma once

#include "plugin_packs/common/fusion/attention_heads.h"
#include "plugin_packs/common/fusion/cached_attention.h"

namespace mini_infer::fusion {

// A CachedAttention that is yet to be added.
struct CacheDraft {
  using Param = CachedAttentionParam;

  std::vector<sdk::Value> inputs = std::vector<sdk::Value>(Param::kInputCount);
  Param param;

  static CacheDraft of(sdk::Node attention) {
    CacheDraft draft{.param = attention.param<Param>()};
    for (int index = 0; index < Param::kInputCount; ++index) {
      draft.inputs[index] = attention.input(index);
    }
    return draft;
  }

  void set_operand(int index, const HeadsInRows& operand) {
    inputs[index] = operand.rows;
    param.offsets[index] = operand.offset;
    param.scale *= operand.scale;
  }

  // Gives its result.
  sdk::Value add(const Target& target, sdk::Patch& patch, sdk::Value present_keys,
                 sdk::Value present_values) const {
    const sdk::Node node =
        patch.add_node(target.op(kCachedAttention), inputs, param, Param::kOutputCount);
    patch.replace(present_keys, node.output(Param::kPresentKeys));
    patch.replace(present_values, node.output(Param::kPresentValues));
    return node.output();
  }

  void replace(const Target& target, sdk::Patch& patch, sdk::Node attention) const {
    patch.replace(attention.output(), add(target, patch, attention.output(Param::kPresentKeys),
                                          attention.output(Param::kPresentValues)));
  }
};

}  // namespace mini_infer::fusion
