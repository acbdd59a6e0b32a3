// NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss.
#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/onnx/indexing.h"
#include "plugin_packs/common/onnx/normalization.h"

namespace mini_infer::onnx_ops {
namespace {

struct LossParam {
  enum Input { kScores, kLabels, kWeights };
  enum class Reduction { kNone, kSum, kMean };

  std::optional<int64_t> ignore_index;
  std::string reduction = "mean";

  void fields(Fields& field) {
    field("ignore_index", ignore_index);
    field("reduction", reduction);
  }

  Reduction kind() const {
    return choice<Reduction>("reduction", reduction, {"none", "sum", "mean"});
  }
};

void infer_loss(ShapeContext& node, const LossParam& param) {
  const Value scores = node.input(LossParam::kScores);
  require_type(node, LossParam::kScores, TypeClass::kFloat);
  require_type(node, LossParam::kLabels, TypeClass::kIndex);
  require_type(node, LossParam::kWeights, TypeClass::kFloat);
  require_rank(node, LossParam::kScores, 2, kUnbounded);
  require_vector(node, LossParam::kWeights, scores.dim(1), "class");

  Shape items = scores.shape();
  items.erase(items.begin() + 1);
  node.require_same_shape(node.input(LossParam::kLabels).shape(), items,
                          "the labels must have the scores' shape, without the classes");
  node.set_output(0, scores.dtype(), param.kind() == LossParam::Reduction::kNone ? items : Shape());
  node.set_output(1, scores);
}

void write_loss(Node node, Builder& build, Value log_probabilities) {
  const auto param = node.param<LossParam>();
  const Value zero = build.like(log_probabilities, 0);
  Shape shape = log_probabilities.shape();
  shape[1] = 1;

  Value labels = build.reshape(build.cast(node.input(LossParam::kLabels), DataType::kInt64), shape);
  const Value is_ignored = param.ignore_index
                               ? build.op("Equal", {labels, build.integer(*param.ignore_index)})
                               : Value();
  const auto unless_ignored = [&](Value x, Value instead) {
    return is_ignored ? build.op("Where", {is_ignored, instead, x}) : x;
  };
  labels = unless_ignored(labels, build.integer(0));

  const Value given = node.input(LossParam::kWeights);
  const Value weights =
      unless_ignored(given ? build.op("Gather", {build.cast(given, zero.dtype()), labels})
                           : build.expand(build.like(zero, 1), shape),
                     zero);
  const Value chosen = build.op("GatherElements", {log_probabilities, labels}, GatherParam{1});
  Value loss = build.op("Mul", {build.op("Neg", {unless_ignored(chosen, zero)}), weights});

  if (param.kind() != LossParam::Reduction::kNone) {
    loss = build.op("ReduceSum", {loss});
  }
  if (param.kind() == LossParam::Reduction::kMean) {
    loss = build.op("Div", {loss, build.op("ReduceSum", {weights})});
  }
  build.replace(node.output(), loss);
}

void decompose_likelihood_loss(Node node, Builder& build) {
  write_loss(node, build, build.widen(node.input(0)));
}

void decompose_cross_entropy_loss(Node node, Builder& build) {
  const Value log_probabilities =
      build.op("LogSoftmax", {build.widen(node.input(0))}, SoftmaxParam{1});
  build.replace(node.output(1), log_probabilities);
  write_loss(node, build, log_probabilities);
}

REGISTER_SCHEMA("", "NegativeLogLikelihoodLoss", infer_loss).versions(12).inputs(2, 3);
REGISTER_SCHEMA("", "SoftmaxCrossEntropyLoss", infer_loss).versions(12).inputs(2, 3).outputs(1, 2);
REGISTER_DECOMPOSITION(decompose_likelihood_loss, "", "NegativeLogLikelihoodLoss");
REGISTER_DECOMPOSITION(decompose_cross_entropy_loss, "", "SoftmaxCrossEntropyLoss");

}  // namespace
}  // namespace mini_infer::onnx_ops
