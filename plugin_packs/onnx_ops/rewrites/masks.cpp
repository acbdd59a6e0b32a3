// Exporters widen a padding mask to the shape of the attention scores early on. These rewrites
// leave the widening to a last Expand, which a reader that broadcasts can skip.
#include "plugin_packs/common/onnx/patterns.h"

namespace mini_infer::onnx_ops {
namespace {

// The value whose elements this one only reshapes or repeats.
Value before_reshaping(Value value) {
  while (is_reshape(value.producer()) || is_expand(value.producer())) {
    value = value.producer().input(0);
  }
  return value;
}

bool is_all_true(Value value) {
  value = before_reshaping(value);
  if (value.is_constant()) {
    const Tensor flags = value.constant();
    return std::count(flags.data<bool>(), flags.data<bool>() + flags.size(), false) == 0;
  }

  // positions >= 0 is how a mask that is not causal gets its axis of queries.
  const Node comparison = made_by(value, "GreaterOrEqual");
  const Node range = comparison ? made_by(before_reshaping(comparison.input(0)), "Range") : Node();
  return range && is_scalar(comparison.input(1), 0) && is_scalar(range.input(0), 0) &&
         is_scalar(range.input(2), 1) && range.input(1).elements();
}

void replace_by_expansion(Patch& patch, Value value, Value narrow) {
  const Node expand = patch.add_node({"", "Expand", 13}, {narrow, patch.add_shape(value.shape())});
  patch.replace(value, expand.output());
}

void drop_true_operand(Node node, Patch& patch) {
  for (const auto& [kept, other] : both_orders(node)) {
    if (is_all_true(other)) {
      replace_by_expansion(patch, node.output(), kept);
      return;
    }
  }
}

void merge_expands(Node node, Patch& patch) {
  const Node inner = node.input(0).producer();
  if (is_expand(node) && is_expand(inner)) {
    replace_by_expansion(patch, node.output(), inner.input(0));
  }
}

void expand_after_where(Node node, Patch& patch) {
  const Node expand = node.input(0).producer();
  if (is_expand(expand) && scalar(node.input(1)) && scalar(node.input(2))) {
    const Node where =
        patch.add_node({"", "Where", 16}, {expand.input(0), node.input(1), node.input(2)});
    replace_by_expansion(patch, node.output(), where.output());
  }
}

REGISTER_REWRITE(drop_true_operand, "", "And").phase(MI_PHASE_SIMPLIFY);
REGISTER_REWRITE(merge_expands, "", "Expand").phase(MI_PHASE_SIMPLIFY);
REGISTER_REWRITE(expand_after_where, "", "Where").phase(MI_PHASE_SIMPLIFY);

}  // namespace
}  // namespace mini_infer::onnx_ops
