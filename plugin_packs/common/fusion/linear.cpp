#include "plugin_packs/common/fusion/linear.h"

#include "plugin_packs/common/onnx/matmul.h"
#include "plugin_packs/common/onnx/patterns.h"

namespace mini_infer::fusion {
namespace {

using namespace onnx_ops;

void infer_fused_linear(ShapeContext& node, const FusedLinearParam& param) {
  const DataType dtype = common_type(node, TypeClass::kFloat);
  const Shape shape = linear_output_shape(node, param.transposed);

  const Value bias = node.input(kBias);
  require(node.input(kWeights).is_constant() && (!bias || bias.is_constant()),
          "the weights and the bias must be constants");

  check_epilogue(node, shape, param.activation);
  node.set_multiply_adds(shape, node.input(kInput).dim(-1));
  node.set_output(0, dtype, shape);
}

// The constant as a vector, if it has one number for each of the result's columns.
Value as_bias(Patch& patch, Value constant, Value result) {
  const Dim columns = result.dim(-1);
  if (!constant.is_constant() || constant.rank() == 0 || constant.rank() > result.rank() ||
      !constant.dim(-1).is(columns) || !product(constant.shape()).is(columns)) {
    return {};
  }
  if (constant.rank() == 1) {
    return constant;
  }
  const Tensor row = constant.constant();
  return patch.add_constant(row.dtype(), {row.size()}, [&](void* data) {
    std::copy_n(static_cast<const char*>(row.raw()), row.bytes(), static_cast<char*>(data));
  });
}

bool has_constant_matrix(Node product) {
  const Value weights = product.input(kWeights);
  return weights.is_constant() && weights.rank() == 2 && is_float(weights.dtype());
}

void matmul_to_linear(const Target& target, Node node, Patch& patch) {
  if (has_constant_matrix(node)) {
    const std::vector<Value> inputs = {node.input(kInput), node.input(kWeights)};
    patch.replace(node.output(), patch.add_node(target.op(kFusedLinear), inputs).output());
  }
}

void gemm_to_linear(const Target& target, Node node, Patch& patch) {
  const auto gemm = node.param<GemmParam>();
  if (!has_constant_matrix(node) || node.input(kInput).rank() != 2 || gemm.transpose_a ||
      gemm.alpha != 1) {
    return;
  }
  const Value bias = as_bias(patch, node.input(kBias), node.output());
  if (node.input(kBias) && (!bias || gemm.beta != 1)) {
    return;
  }
  const Node linear =
      patch.add_node(target.op(kFusedLinear), {node.input(kInput), node.input(kWeights), bias},
                     FusedLinearParam{gemm.transpose_b});
  patch.replace(node.output(), linear.output());
}

void grow_fused_linear(const Target& target, Node node, Patch& patch) {
  const auto param = node.param<FusedLinearParam>();
  const Node sum = only_read_by(node.output(), "Add");
  const bool takes_bias = sum && !node.input(kBias) && !param.activation.get();
  const Value bias =
      takes_bias ? as_bias(patch, other_operand(sum, node.output()), node.output()) : Value();

  if (bias) {
    const std::vector<Value> inputs = {node.input(kInput), node.input(kWeights), bias,
                                       node.input(kResidual)};
    patch.replace(sum.output(), patch.add_node(target.op(kFusedLinear), inputs, param).output());
  } else {
    fuse_epilogue<FusedLinearParam>(target, kFusedLinear, node, patch);
  }
}

}  // namespace

Shape linear_output_shape(const ShapeContext& node, bool transposed) {
  require_rank(node, kInput, 1, kUnbounded);
  require_rank(node, kWeights, 2);

  const Value weights = node.input(kWeights);
  Shape shape = node.input(kInput).shape();
  node.require(shape.back() == weights.dim(transposed ? 1 : 0),
               "the input's last dim differs from what the weights expect");
  shape.back() = weights.dim(transposed ? 0 : 1);

  require_vector(node, kBias, shape.back(), "output column");
  return shape;
}

Schema& register_fused_linear(const Target& target) {
  add_rewrite(target, kPhaseEpilogue, "matmul_to_linear", "", "MatMul", matmul_to_linear);
  add_rewrite(target, kPhaseEpilogue, "gemm_to_linear", "", "Gemm", gemm_to_linear);
  add_rewrite(target, kPhaseEpilogue, "grow_fused_linear", target.domain, kFusedLinear,
              grow_fused_linear);
  register_linear_neighbours(target);
  return add_schema(target.domain, kFusedLinear, infer_fused_linear).inputs(2, 4);
}

}  // namespace mini_infer::fusion
