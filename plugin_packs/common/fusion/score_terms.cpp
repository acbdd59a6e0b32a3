// Between the product of queries and keys and the softmax, a model may scale its scores, add biases
// and masks, hide some with Where, and reshape them, in any order. This gathers all that into the
// one form that fused attention takes:  Where(hidden, number, product * scale) + mask.
#include <span>

#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/fusion/attention_rewrites.h"
#include "plugin_packs/common/onnx/normalization.h"
#include "plugin_packs/common/onnx/patterns.h"

namespace mini_infer::fusion {
namespace {

using namespace onnx_ops;

constexpr size_t kMostScoreSteps = 8;

enum class StepKind { kScale, kHide, kAdd, kSubtract, kReshape };

struct ScoreStep {
  StepKind kind;
  Value before;
  Value after;
};

// The ways in which a value may be scores that one more step has changed.
std::vector<ScoreStep> steps_to(Value after) {
  const Node node = after.producer();
  if (is_reshape(node)) {
    return {{StepKind::kReshape, node.input(0), after}};
  }

  std::vector<ScoreStep> steps;
  if (const WithScalar factor = split_factor(after); factor.operand && factor.number > 0) {
    steps = {{StepKind::kScale, factor.operand, after}};
  } else if (const auto hiding = match_hiding(after)) {
    steps = {{StepKind::kHide, hiding->operand, after}};
  } else if (node.is("Add")) {
    steps = {{StepKind::kAdd, node.input(0), after}, {StepKind::kAdd, node.input(1), after}};
  } else if (node.is("Sub")) {
    steps = {{StepKind::kSubtract, node.input(0), after}};
  }
  std::erase_if(steps, [&](const ScoreStep& step) {
    return !same_shape(step.before.shape(), after.shape());
  });
  return steps;
}

// The steps from a scaled product to this value, if nothing else reads them.
std::optional<std::vector<ScoreStep>> steps_from_product(Value value, size_t most) {
  if (!value.sole_consumer()) {
    return std::nullopt;
  }
  if (const Node product = made_by(value, "MatMul"); product && !product.input(1).is_constant()) {
    return std::vector<ScoreStep>();
  }

  for (const ScoreStep& last : most > 0 ? steps_to(value) : std::vector<ScoreStep>()) {
    if (auto steps = steps_from_product(last.before, most - 1)) {
      if (!steps->empty() || last.kind != StepKind::kScale) {
        steps->push_back(last);
      }
      return steps;
    }
  }
  return std::nullopt;
}

bool is_gathered(std::span<const ScoreStep> steps) {
  for (const StepKind kind : {StepKind::kAdd, StepKind::kHide}) {
    if (!steps.empty() && steps.back().kind == kind) {
      steps = steps.first(steps.size() - 1);
    }
  }
  return steps.empty();
}

// Some models take the softmax of reshaped scores, and give the weights the product's shape again.
Value weights_in_shape(Node softmax, const Shape& shape) {
  const Value weights = softmax.output();
  const Node reader = weights.sole_consumer();
  const bool keeps_rows = is_reshape(reader) && same_shape(reader.output().shape(), shape) &&
                          !shape.empty() && softmax_axes(softmax).first == weights.rank() - 1 &&
                          weights.dim(-1).is(shape.back());
  return keeps_rows ? reader.output() : Value();
}

class ScoreTerms {
 public:
  explicit ScoreTerms(Patch& patch) : build_(patch) {}

  // False if the form cannot hold the step.
  bool take(const ScoreStep& step) {
    const Node node = step.after.producer();
    switch (step.kind) {
      case StepKind::kScale:
        scale_by(split_factor(step.after).number);
        return true;
      case StepKind::kHide:
        return hide(*match_hiding(step.after));
      case StepKind::kAdd:
        mask_ = build_.add(other_operand(node, step.before), mask_);
        return true;
      case StepKind::kSubtract:
        mask_ = build_.add(build_.op("Neg", {node.input(1)}), mask_);
        return true;
      case StepKind::kReshape:
        mask_ = reshaped(mask_, step.before.shape(), step.after.shape());
        hidden_ = reshaped(hidden_, step.before.shape(), step.after.shape());
        return true;
    }
    return false;
  }

  Value apply_to(Value product) {
    Value scores = build_.scale(product, scale_);
    if (hidden_) {
      scores = build_.op("Where", {hidden_, build_.like(scores, hidden_score_), scores});
    }
    return build_.add(scores, mask_);
  }

 private:
  void scale_by(float factor) {
    scale_ *= factor;
    hidden_score_ *= factor;
    mask_ = mask_ ? build_.scale(mask_, factor) : mask_;
  }

  bool hide(const Hiding& hiding) {
    if (hidden_ && hiding.number != hidden_score_) {
      return false;
    }

    const Value more = hiding.hidden(build_.patch());
    hidden_ = hidden_ ? build_.op("Or", {hidden_, more}) : more;
    hidden_score_ = hiding.number;
    if (mask_) {
      mask_ = build_.op("Where", {more, build_.like(mask_, 0), mask_});
    }
    return true;
  }

  // A term stays narrow if it varies only along last axes that the two shapes have in common.
  Value reshaped(Value term, const Shape& from, const Shape& to) {
    if (!term) {
      return term;
    }

    Shape own = term.shape();
    own.erase(own.begin(), std::ranges::find_if(own, [](Dim size) { return !size.is(1); }));
    const auto count = std::ssize(own);
    if (own.size() <= to.size() &&
        same_shape({from.end() - count, from.end()}, {to.end() - count, to.end()})) {
      return build_.reshape(term, own);
    }
    return build_.reshape(build_.expand(term, from), to);
  }

  Builder build_;
  float scale_ = 1;
  Value hidden_;
  float hidden_score_ = 0;
  Value mask_;
};

}  // namespace

Value Hiding::hidden(Patch& patch) const {
  if (is_hidden_where_true) {
    return condition;
  }
  const Node negation = made_by(condition, "Not");
  return negation ? negation.input(0) : Builder(patch).op("Not", {condition});
}

std::optional<Hiding> match_hiding(Value value) {
  const Node where = made_by(value, "Where");
  for (const int port : {1, 2}) {
    if (const auto number = where ? scalar(where.input(port)) : std::nullopt) {
      const Node expand = where.input(0).producer();
      return Hiding{.operand = where.input(3 - port),
                    .condition = is_expand(expand) ? expand.input(0) : where.input(0),
                    .is_hidden_where_true = port == 1,
                    .number = *number};
    }
  }
  return std::nullopt;
}

void gather_score_terms(const Target& /*target*/, Node softmax, Patch& patch) {
  const Value logits = before_widening(softmax.input(0));
  auto steps = steps_from_product(logits, kMostScoreSteps);

  // A number of float64 would lose digits here.
  if (!steps || is_gathered(*steps) || logits.dtype() == DataType::kFloat64) {
    return;
  }

  const Value product = steps->front().before;
  Value weights;
  if (!same_shape(product.shape(), logits.shape())) {
    weights = weights_in_shape(softmax, product.shape());
    if (!weights || weights.dtype() != logits.dtype()) {
      return;
    }
    steps->push_back({StepKind::kReshape, logits, weights});
  }

  ScoreTerms terms(patch);
  if (!std::ranges::all_of(*steps, [&](const ScoreStep& step) { return terms.take(step); })) {
    return;
  }
  const Value gathered = terms.apply_to(product);
  if (weights) {
    patch.replace(weights, Builder(patch).op("Softmax", {gathered}));
  } else {
    patch.replace(logits, gathered);
  }
}

}  // namespace mini_infer::fusion
