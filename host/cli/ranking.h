// From a classifier's scores to its best classes.
#pragma once

#include "host/cli/reports.h"

namespace mini_infer::cli {

class Ranking {
 public:
  // Reads the labels.
  explicit Ranking(OutputConfig config);

  // Fills in the output's `top`, if the config asks for classes.
  void apply(OutputResult& output) const;

 private:
  std::vector<Prediction> best_of(std::span<double> scores) const;

  OutputConfig config_;
  std::vector<std::string> labels_;
};

}  // namespace mini_infer::cli
