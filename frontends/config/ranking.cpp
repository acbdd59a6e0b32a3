#include "mini_infer/config/ranking.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "frontends/config/labels.h"
#include "frontends/config/scores.h"
#include "host/core/error.h"

namespace mini_infer {
namespace {

// Classes lie along the last axis, but a pooled [N, C, 1, 1] counts as [N, C].
size_t class_count(Shape shape) {
  while (shape.size() > 2 && shape.back() == 1) {
    shape.pop_back();
  }
  return shape.empty() ? 1 : shape.back();
}

const char* likely_cause(size_t labels, size_t classes) {
  if (labels + 1 == classes) {
    return "Many models have an extra class 0 for the background: if this one does, put a label "
           "`background` first";
  }
  if (labels == classes + 1) {
    return "If the first label is a heading, or a background class that this model lacks, remove "
           "it";
  }
  return "Give the labels that came with this model";
}

}  // namespace

Ranking::Ranking(OutputConfig config) : config_(std::move(config)) {
  if (!config_.labels.empty()) {
    labels_ =
        with_context([&] { return config_.labels; }, [&] { return read_labels(config_.labels); });
  }
  if (config_.top == 0 && (config_.softmax || !labels_.empty())) {
    config_.top = OutputConfig::kDefaultTop;
  }
}

Result<Ranking> Ranking::create(OutputConfig config) {
  return capture([&] { return Ranking(std::move(config)); });
}

Result<std::vector<std::vector<Prediction>>> Ranking::rank(const Tensor& scores) const {
  return capture([&] {
    const size_t classes = class_count(scores.shape());
    if (!labels_.empty() && labels_.size() != classes) {
      refuse("{}: has {} labels, but the output of shape {} has {} classes. {}", config_.labels,
             labels_.size(), to_string(scores.shape()), classes,
             likely_cause(labels_.size(), classes));
    }

    std::vector<std::vector<Prediction>> rows;
    for (size_t start = 0; config_.top > 0 && start < scores.size(); start += classes) {
      rows.push_back(best_of(row_of(scores, start, classes)));
    }
    return rows;
  });
}

Result<Tensor> Ranking::scores(const Tensor& output) const {
  return capture([&] {
    if (!config_.softmax) {
      return output;
    }

    const bool is_double = output.dtype() == DataType::kFloat64;
    Tensor result =
        Tensor::create(is_double ? DataType::kFloat64 : DataType::kFloat32, output.shape()).value();

    const size_t classes = class_count(output.shape());
    for (size_t start = 0; start < output.size(); start += classes) {
      std::vector<double> row = row_of(output, start, classes);
      softmax(row);
      if (is_double) {
        std::ranges::copy(row, &result.elements<double>()[start]);
      } else {
        std::ranges::copy(row, &result.elements<float>()[start]);
      }
    }
    return result;
  });
}

std::vector<Prediction> Ranking::best_of(std::vector<double> scores) const {
  if (config_.softmax) {
    softmax(scores);
  }

  // NaN comes first, so that it is seen.
  const auto rank = [&](size_t index) {
    return std::pair(std::isnan(scores[index]) ? -HUGE_VAL : -scores[index], index);
  };
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<size_t> best(std::min<size_t>(config_.top, order.size()));
  std::partial_sort_copy(order.begin(), order.end(), best.begin(), best.end(),
                         [&](size_t a, size_t b) { return rank(a) < rank(b); });

  std::vector<Prediction> predictions;
  predictions.reserve(best.size());
  for (const size_t index : best) {
    predictions.push_back({index, labels_.empty() ? "" : labels_[index], scores[index]});
  }
  return predictions;
}

}  // namespace mini_infer
