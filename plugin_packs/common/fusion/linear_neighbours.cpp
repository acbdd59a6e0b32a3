// What a FusedLinear can take in beyond its epilogue: a scale for each column, and what follows it
// only after a Reshape or a Transpose.
#include "plugin_packs/common/fusion/linear.h"
#include "plugin_packs/common/onnx/patterns.h"

namespace mini_infer::fusion {
namespace {

using namespace onnx_ops;

bool is_bare(Node linear) {
  return !linear.input(kResidual) && !linear.param<FusedLinearParam>().activation.get();
}

// In float32 only, since a 16-bit product would round a second time, or overflow.
void fold_column_scale(const Target& target, Node linear, Patch& patch) {
  const Value y = linear.output();
  const Node scaling = only_read_by(y, "Mul");
  const Value scale = other_operand(scaling, y);
  if (!is_bare(linear) || !scale.is_constant() || y.dtype() != DataType::kFloat32 ||
      scale.rank() == 0 || scale.rank() > y.rank() || !scale.dim(-1).is(y.dim(-1)) ||
      !product(scale.shape()).is(y.dim(-1))) {
    return;
  }
  const std::vector<float> factors = scale.constant().to_vector<float>();
  if (!std::ranges::all_of(factors, [](float factor) { return std::isfinite(factor); })) {
    return;
  }

  const auto param = linear.param<FusedLinearParam>();
  const auto scaled = [&](Value constant, const Shape& shape) {
    return patch.add_node({"", "Mul", 14}, {constant, add_reshape(patch, scale, shape)}).output();
  };
  const Dim columns = y.dim(-1);
  const Value weights =
      scaled(linear.input(kWeights), param.transposed ? Shape{columns, 1} : Shape{columns});
  const Value bias = linear.input(kBias) ? scaled(linear.input(kBias), {columns}) : Value();
  const Node folded =
      patch.add_node(target.op(kFusedLinear), {linear.input(kInput), weights, bias}, param);
  patch.replace(scaling.output(), folded.output());
}

// Gemm takes only matrices, so exporters flatten its rows and then restore them.
void hoist_over_reshape(const Target& target, Node linear, Patch& patch) {
  const Node reshape = linear.output().sole_consumer();
  if (!is_bare(linear) || !is_reshape(reshape) || reshape.output().rank() == 0 ||
      !reshape.output().dim(-1).is(linear.output().dim(-1))) {
    return;
  }

  Value x = linear.input(kInput);
  Shape rows = reshape.output().shape();
  rows.back() = x.dim(-1);
  x = is_reshape(x.producer()) ? x.producer().input(0) : x;
  const Node shaped =
      patch.add_node(target.op(kFusedLinear),
                     {add_reshape(patch, x, rows), linear.input(kWeights), linear.input(kBias)},
                     linear.param<FusedLinearParam>());
  patch.replace(reshape.output(), shaped.output());
}

Value add_moved_channels(Patch& patch, Value value, bool to_end) {
  const std::vector<int> axes = moving_channels(value.rank(), to_end);
  return add_transpose(patch, value, {axes.begin(), axes.end()});
}

// Transpose(y) * c or Transpose(y) + r moves in front of the Transpose. Between channels-last
// images, the other operand's Transpose moves no byte.
void hoist_over_transpose(const Target& /*target*/, Node linear, Patch& patch) {
  const Value y = linear.output();
  const Node transpose = only_read_by(y, "Transpose");
  if (!is_bare(linear) || !transpose || y.rank() < 4 ||
      transpose.param<TransposeParam>().permutation(y.rank()) != moving_channels(y.rank(), false)) {
    return;
  }

  const Value image = transpose.output();
  const Node reader = image.sole_consumer();
  const Value other = reader.is("Mul") || reader.is("Add") ? other_operand(reader, image) : Value();
  if (!other || other == image || other.rank() > y.rank() ||
      !(reader.is("Mul") ? other.is_constant() : same_shape(other.shape(), image.shape()))) {
    return;
  }

  Shape shape = other.shape();
  shape.insert(shape.begin(), y.rank() - other.rank(), 1);
  const Value moved = add_moved_channels(patch, add_reshape(patch, other, shape), true);
  const Node hoisted = patch.add_node({"", reader.is("Mul") ? "Mul" : "Add", 14}, {y, moved});
  patch.replace(reader.output(), add_moved_channels(patch, hoisted.output(), false));
}

}  // namespace

void register_linear_neighbours(const Target& target) {
  add_rewrite(target, kPhaseEpilogue, "fold_column_scale", target.domain, kFusedLinear,
              fold_column_scale);
  add_rewrite(target, kPhaseEpilogue, "hoist_over_reshape", target.domain, kFusedLinear,
              hoist_over_reshape);
  add_rewrite(target, kPhaseEpilogue, "hoist_over_transpose", target.domain, kFusedLinear,
              hoist_over_transpose);
}

}  // namespace mini_infer::fusion
