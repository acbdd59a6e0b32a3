// Recognises Softmax and LogSoftmax where they are spelled out.
#include "plugin_packs/common/onnx/normalization.h"
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/common/onnx/reduction.h"

namespace mini_infer::onnx_ops {
namespace {

struct AlongAxis {
  Value input;
  int64_t axis = 0;
};

// What is reduced along one axis, which the result keeps.
AlongAxis under_reduction(Value value, std::string_view op_type) {
  const Node node = made_by(value, op_type);
  const auto reduced = node ? known_reduced_axes(node) : std::nullopt;
  if (!reduced || std::count(reduced->begin(), reduced->end(), true) != 1 ||
      !node.param<ReduceParam>().keepdims) {
    return {};
  }
  return {node.input(0), std::find(reduced->begin(), reduced->end(), true) - reduced->begin()};
}

// sum(exp(x - max(x))), with its parts.
struct WeightTotal {
  AlongAxis x;
  Value shifted;
  Value weights;
};

std::optional<WeightTotal> match_total(Value total) {
  const AlongAxis sum = under_reduction(total, "ReduceSum");
  const Node power = made_by(sum.input, "Exp");
  const Node difference = power ? made_by(power.input(0), "Sub") : Node();
  if (!difference) {
    return std::nullopt;
  }
  const AlongAxis top = under_reduction(difference.input(1), "ReduceMax");
  if (top.input != difference.input(0) || top.axis != sum.axis) {
    return std::nullopt;
  }
  return WeightTotal{top, difference.output(), sum.input};
}

void replace_by_softmax(Patch& patch, Node node, const char* op_type, const AlongAxis& x) {
  patch.replace(node.output(),
                patch.add_node({"", op_type, 13}, {x.input}, SoftmaxParam{x.axis}).output());
}

void recognise_softmax(Node node, Patch& patch) {
  const auto total = match_total(node.input(1));
  if (total && total->weights == node.input(0)) {
    replace_by_softmax(patch, node, "Softmax", total->x);
  }
}

void recognise_log_softmax(Node node, Patch& patch) {
  const Node logarithm = made_by(node.input(1), "Log");
  const auto total = logarithm ? match_total(logarithm.input(0)) : std::nullopt;
  if (total && total->shifted == node.input(0)) {
    replace_by_softmax(patch, node, "LogSoftmax", total->x);
  }
}

REGISTER_REWRITE(recognise_softmax, "", "Div").phase(MI_PHASE_RECOGNISE);
REGISTER_REWRITE(recognise_log_softmax, "", "Sub").phase(MI_PHASE_RECOGNISE);

}  // namespace
}  // namespace mini_infer::onnx_ops
