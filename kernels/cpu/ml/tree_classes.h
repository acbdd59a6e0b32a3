// From a forest's scores to a class. ONNX leaves most of this open, so it is ONNX Runtime's way.
#pragma once

#include <vector>

#include "kernels/cpu/ml/scores.h"
#include "kernels/cpu/ml/trees.h"

namespace mini_infer::cpu {

class TreeClasses {
 public:
  // There is a base value for each class, or none. Two classes may also have one.
  TreeClasses(const Trees& trees, std::vector<double> base_values, ScoreTransform transform);

  // Whether two classes both get votes. Most binary models have a single score.
  bool has_two_scores() const { return classes_ == 2 && !votes_for_one_class_; }

  // Returns the class of one row. `raw` is spoilt, and may be where the scores go.
  template <class Real>
  int64_t decide(Real* raw, float* scores) const;

 private:
  template <class Real>
  int64_t decide_between_two(Real* raw, float* scores) const;

  template <class Real>
  void write(Real* raw, float* scores) const;

  int64_t classes_;
  std::vector<double> base_values_;
  ScoreTransform transform_;
  bool votes_for_one_class_;
  bool votes_are_probabilities_;
};

}  // namespace mini_infer::cpu
