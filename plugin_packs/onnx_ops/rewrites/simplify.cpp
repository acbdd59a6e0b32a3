// Removes nodes that change nothing, and shortens chains of nodes that only move elements.
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/common/onnx/reduction.h"
#include "plugin_packs/common/onnx/slice.h"

namespace mini_infer::onnx_ops {
namespace {

void bypass(Node node, Patch& patch) {
  patch.replace(node.output(), node.input(0));
}

void drop_dropout(Node node, Patch& patch) {
  const Value training_mode = node.input(2);
  if ((!training_mode || is_scalar(training_mode, 0)) && only_first_output_is_used(node)) {
    bypass(node, patch);
  }
}

void drop_same_type(Node node, Patch& patch) {
  if (node.input(0).dtype() == node.output().dtype()) {
    bypass(node, patch);
  }
}

void drop_same_shape(Node node, Patch& patch) {
  if (same_shape(node.input(0).shape(), node.output().shape())) {
    bypass(node, patch);
  }
}

void drop_whole_slice(Node node, Patch& patch) {
  // A backward slice keeps the shape but not the order.
  const auto steps = constant_list(node, SliceParam::kSteps);
  if (steps && std::all_of(steps->begin(), steps->end(), [](int64_t step) { return step > 0; })) {
    drop_same_shape(node, patch);
  }
}

void drop_lone_concat(Node node, Patch& patch) {
  if (node.input_count() == 1) {
    bypass(node, patch);
  }
}

void merge_reshapes(Node node, Patch& patch) {
  if (!is_reshape(node)) {
    return;
  }
  const Node inner = node.input(0).producer();
  if (is_reshape(inner)) {
    patch.replace(node.output(), add_reshape(patch, inner.input(0), node.output().shape()));
  } else {
    drop_same_shape(node, patch);
  }
}

std::vector<int> permutation_of(Node transpose) {
  return transpose.param<TransposeParam>().permutation(transpose.input(0).rank());
}

void merge_transposes(Node node, Patch& patch) {
  const std::vector<int> outer = permutation_of(node);
  if (std::is_sorted(outer.begin(), outer.end())) {
    bypass(node, patch);
  } else if (const Node inner = made_by(node.input(0), "Transpose")) {
    const std::vector<int> first = permutation_of(inner);
    Integers both(outer.size());
    std::transform(outer.begin(), outer.end(), both.begin(), [&](int axis) { return first[axis]; });
    patch.replace(node.output(), add_transpose(patch, inner.input(0), both));
  }
}

// Rotary angles are such a product, of positions and frequencies. As a Mul of a constant it keeps
// float32 at any precision, which the angles of a long text need.
void outer_product_to_mul(Node node, Patch& patch) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  if (!is_float(a.dtype()) || a.rank() < 2 || b.rank() < 2 || !a.dim(-1).is(1) ||
      !b.dim(-2).is(1)) {
    return;
  }

  const auto unexpanded = [](Value value) {
    return is_expand(value.producer()) ? value.producer().input(0) : value;
  };
  const std::vector<Value> factors = {unexpanded(a), unexpanded(b)};
  if (std::ranges::none_of(factors, &Value::is_constant)) {
    return;
  }

  const Value outer = patch.add_node({"", "Mul", 14}, factors).output();
  patch.replace(
      node.output(),
      patch.add_node({"", "Expand", 13}, {outer, patch.add_shape(node.output().shape())}).output());
}

// Pooling runs in the convolutions' layout, which saves a conversion.
void mean_to_global_pool(Node node, Patch& patch) {
  const std::vector<bool> spatial_axes = {false, false, true, true};
  if (!is_float(node.input(0).dtype()) || known_reduced_axes(node) != spatial_axes) {
    return;
  }
  const Node pool = patch.add_node({"", "GlobalAveragePool", 1}, {node.input(0)});
  patch.replace(node.output(), add_reshape(patch, pool.output(), node.output().shape()));
}

MINI_INFER_ON_LOAD add_rewrite("drop_identity", "", "Identity", bypass)
    .phase(MI_PHASE_SIMPLIFY)
    .accepts(opt_in_types());
REGISTER_REWRITE(drop_dropout, "", "Dropout").phase(MI_PHASE_SIMPLIFY);
REGISTER_REWRITE(drop_same_type, "", "Cast").phase(MI_PHASE_SIMPLIFY).accepts(opt_in_types());
REGISTER_REWRITE(drop_same_type, "", "CastLike").phase(MI_PHASE_SIMPLIFY);
REGISTER_REWRITE(drop_same_shape, "", "Expand").phase(MI_PHASE_SIMPLIFY);
REGISTER_REWRITE(drop_whole_slice, "", "Slice").phase(MI_PHASE_SIMPLIFY);
REGISTER_REWRITE(drop_lone_concat, "", "Concat").phase(MI_PHASE_SIMPLIFY);
REGISTER_REWRITE(merge_reshapes, "", "Reshape").phase(MI_PHASE_SIMPLIFY);
REGISTER_REWRITE(merge_reshapes, "", "Flatten").phase(MI_PHASE_SIMPLIFY);
REGISTER_REWRITE(merge_reshapes, "", "Squeeze").phase(MI_PHASE_SIMPLIFY);
REGISTER_REWRITE(merge_reshapes, "", "Unsqueeze").phase(MI_PHASE_SIMPLIFY);
REGISTER_REWRITE(outer_product_to_mul, "", "MatMul").phase(MI_PHASE_SIMPLIFY);
REGISTER_REWRITE(merge_transposes, "", "Transpose").phase(MI_PHASE_SIMPLIFY);

// After the normalisations have claimed their means.
REGISTER_REWRITE(mean_to_global_pool, "", "ReduceMean").phase(MI_PHASE_RECOGNISE + 10);

}  // namespace
}  // namespace mini_infer::onnx_ops
