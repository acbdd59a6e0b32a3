#include "kernels/cpu/ml/tree_classes.h"

#include "kernels/cpu/ml/forest.h"

namespace mini_infer::cpu {

TreeClasses::TreeClasses(const Trees& trees, std::vector<double> base_values,
                         ScoreTransform transform)
    : classes_(trees.targets), base_values_(std::move(base_values)), transform_(transform) {
  const auto is_for_first_class = [&](const Trees::Vote& vote) {
    return vote.target == trees.votes.front().target;
  };
  const auto is_negative = [](const Trees::Vote& vote) { return vote.weight < 0; };

  votes_for_one_class_ = std::ranges::all_of(trees.votes, is_for_first_class);
  votes_are_probabilities_ = votes_for_one_class_ && std::ranges::none_of(trees.votes, is_negative);
}

// The first of the highest scores wins. Without base values, a class needs a vote to win.
template <class Real>
int64_t TreeClasses::decide(Real* raw, float* scores) const {
  if (classes_ == 2) {
    return decide_between_two(raw, scores);
  }

  for (size_t index = 0; index < base_values_.size(); ++index) {
    raw[index] += static_cast<Real>(base_values_[index]);
  }
  int64_t best = -1;
  for (int64_t index = 0; index < classes_; ++index) {
    if ((!base_values_.empty() || is_scored(raw[index])) && (best < 0 || raw[index] > raw[best])) {
      best = index;
    }
  }

  write(raw, scores);
  return std::max<int64_t>(best, 0);
}

// One score decides, against a threshold: the second class's if it has a vote, or else the first's.
template <class Real>
int64_t TreeClasses::decide_between_two(Real* raw, float* scores) const {
  const bool has_first = is_scored(raw[0]);
  const bool has_second = is_scored(raw[1]);

  if (base_values_.size() == 2 && has_second) {
    raw[1] = raw[0] + static_cast<Real>(base_values_[1]);
    raw[0] = -raw[1];
  } else if (!base_values_.empty()) {
    raw[0] += static_cast<Real>(base_values_[0]);
  }

  const Real first = has_first ? raw[0] : 0;
  const bool second_wins = (has_second ? raw[1] : first) > (votes_are_probabilities_ ? 0.5 : 0);

  if (has_second || base_values_.size() == 2) {
    raw[0] = first;
    write(raw, scores);
  } else {
    const Opposite opposite =
        votes_are_probabilities_ ? Opposite::kComplement : Opposite::kNegative;
    write_both_scores(transform_, opposite, static_cast<float>(raw[0]), scores);
  }
  return second_wins ? 1 : 0;
}

template <class Real>
void TreeClasses::write(Real* raw, float* scores) const {
  // Adding zero turns kUnscored into a plain one.
  std::transform(raw, raw + classes_, scores, [](Real score) { return score + 0; });
  transform_scores(transform_, std::span(scores, classes_));
}

template int64_t TreeClasses::decide(float*, float*) const;
template int64_t TreeClasses::decide(double*, float*) const;

}  // namespace mini_infer::cpu
