// Fused attention takes one mask. A model may add several things to its scores, such as a bias for
// relative positions and then a mask, and may reshape the scores in between. This adds those to
// each other first.
#include "plugin_packs/common/fusion/target.h"
#include "plugin_packs/common/onnx/patterns.h"

namespace mini_infer::cuda_packs {
namespace {

using namespace onnx_ops;

constexpr size_t kMostScoreSteps = 6;

bool is_scaled_product(Value scores) {
  for (size_t step = 0; step < kMostScoreSteps && scores && scores.sole_consumer(); ++step) {
    if (made_by(scores, "MatMul")) {
      return true;
    }
    scores = split_factor(scores).operand;
  }
  return false;
}

// The values from the product up to this one. Each is an Add or a reshape of the one before.
std::vector<Value> path_from_product(Value value, size_t steps_left) {
  if (is_scaled_product(value)) {
    return {value};
  }
  const Node node = value.producer();
  const int ways = node.is("Add") ? 2 : is_reshape(node) ? 1 : 0;
  for (int port = 0; port < ways && steps_left > 0 && value.sole_consumer(); ++port) {
    if (node.is("Add") && !same_shape(node.input(port).shape(), value.shape())) {
      continue;
    }
    if (std::vector<Value> path = path_from_product(node.input(port), steps_left - 1);
        !path.empty()) {
      path.push_back(value);
      return path;
    }
  }
  return {};
}

// It stays narrow if it varies only along last axes that the two shapes have in common.
Value reshaped_addend(Patch& patch, Value addend, const Shape& from, const Shape& to) {
  Shape own = addend.shape();
  own.erase(own.begin(), std::ranges::find_if(own, [](Dim size) { return !size.is(1); }));
  const auto count = std::ssize(own);
  if (own.size() <= to.size() &&
      same_shape({from.end() - count, from.end()}, {to.end() - count, to.end()})) {
    return add_reshape(patch, addend, own);
  }
  return add_reshape(
      patch, patch.add_node({"", "Expand", 13}, {addend, patch.add_shape(from)}).output(), to);
}

void join_score_addends(Node softmax, Patch& patch) {
  const Value logits = softmax.input(0);
  const std::vector<Value> path = path_from_product(logits, kMostScoreSteps);
  if (path.size() < 3 || !same_shape(path.front().shape(), logits.shape())) {
    return;
  }

  Value total;
  for (size_t step = 1; step < path.size(); ++step) {
    const Node node = path[step].producer();
    if (node.is("Add")) {
      const Value addend = other_operand(node, path[step - 1]);
      total = total ? patch.add_node({"", "Add", 14}, {total, addend}).output() : addend;
    } else if (total) {
      total = reshaped_addend(patch, total, path[step - 1].shape(), path[step].shape());
    }
  }
  if (total) {
    patch.replace(logits, patch.add_node({"", "Add", 14}, {path.front(), total}).output());
  }
}

REGISTER_REWRITE(join_score_addends, "", "Softmax")
    .phase(fusion::kPhaseCaches - 1)
    .device(fusion::kCuda.device);

}  // namespace
}  // namespace mini_infer::cuda_packs
