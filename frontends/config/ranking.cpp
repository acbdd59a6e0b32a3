#include "mini_infer/config/ranking.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "frontends/importers/files.h"
#include "host/core/error.h"
#include "host/core/text.h"

namespace mini_infer {
namespace {

constexpr int kDefaultTop = 5;

std::vector<std::string> read_labels(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  constexpr std::string_view kBlanks = " \t";

  const FileBytes file = FileBytes::map(path);
  std::string_view text = file.bytes();
  if (text.find('\0') != std::string_view::npos) {
    refuse("is not UTF-8 text: save it as UTF-8");
  }
  text.remove_prefix(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);

  std::vector<std::string> labels;
  for (const std::string& line : split(text, "\r\n")) {
    if (const size_t first = line.find_first_not_of(kBlanks); first != std::string::npos) {
      labels.push_back(line.substr(first, line.find_last_not_of(kBlanks) + 1 - first));
    }
  }
  if (labels.empty()) {
    refuse("holds no labels");
  }
  return labels;
}

// Classes lie along the last axis, but a pooled [N, C, 1, 1] counts as [N, C].
size_t class_count(Shape shape) {
  while (shape.size() > 2 && shape.back() == 1) {
    shape.pop_back();
  }
  return shape.empty() ? 1 : shape.back();
}

std::vector<double> row_of(const Tensor& tensor, size_t start, size_t length) {
  std::vector<double> row(length);
  sdk::AllTypes::visit(tensor.dtype(), [&](auto tag) {
    const auto elements = tensor.elements<const typename decltype(tag)::Type>();
    std::copy_n(elements.data() + start, length, row.data());
  });
  return row;
}

void softmax(std::span<double> scores) {
  const double largest = *std::max_element(scores.begin(), scores.end());

  double sum = 0;
  for (double& score : scores) {
    score = std::exp(score - largest);
    sum += score;
  }
  for (double& score : scores) {
    score /= sum;
  }
}

}  // namespace

Ranking::Ranking(OutputConfig config) : config_(std::move(config)) {
  if (!config_.labels.empty()) {
    labels_ =
        with_context([&] { return config_.labels; }, [&] { return read_labels(config_.labels); });
  }
  if (config_.top == 0 && (config_.softmax || !labels_.empty())) {
    config_.top = kDefaultTop;
  }
}

Result<Ranking> Ranking::create(OutputConfig config) {
  return capture([&] { return Ranking(std::move(config)); });
}

Result<std::vector<std::vector<Prediction>>> Ranking::rank(const Tensor& scores) const {
  return capture([&] {
    const size_t classes = class_count(scores.shape());
    if (!labels_.empty() && labels_.size() != classes) {
      refuse("{}: has {} labels, but the output of shape {} has {} classes: write one on each line",
             config_.labels, labels_.size(), to_string(scores.shape()), classes);
    }

    std::vector<std::vector<Prediction>> rows;
    for (size_t start = 0; config_.top > 0 && start < scores.size(); start += classes) {
      rows.push_back(best_of(row_of(scores, start, classes)));
    }
    return rows;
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
