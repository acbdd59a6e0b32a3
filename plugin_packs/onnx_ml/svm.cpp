// SVMClassifier and SVMRegressor. Without support vectors, each is a linear model.
#include "kernels/cpu/ml/svm.h"

#include "plugin_packs/onnx_ml/linear.h"

namespace mini_infer::onnx_ml {
namespace {

struct SvmParam {
  std::vector<float> coefficients;
  std::vector<float> rho;
  std::vector<float> support_vectors;
  std::vector<float> kernel_params;
  std::string kernel_type = "LINEAR";
  std::string post_transform = "NONE";

  void fields(Fields& field) {
    field.required("coefficients", coefficients);
    field.required("rho", rho);
    field("support_vectors", support_vectors);
    field("kernel_params", kernel_params);
    field("kernel_type", kernel_type);
    field("post_transform", post_transform);
  }

  float first_rho() const {
    require(!rho.empty(), "rho is empty");
    return rho[0];
  }

  cpu::Projection linear_model(int64_t scores) const {
    require_matrix("coefficients", coefficients, scores);
    return {coefficients, std::vector<float>(scores, first_rho())};
  }

  cpu::SupportVectors vectors(int64_t count) const {
    cpu::SvmKernel kernel{choice<cpu::SvmKernel::Kind>("kernel_type", kernel_type,
                                                       {"LINEAR", "POLY", "RBF", "SIGMOID"})};
    if (!kernel_params.empty()) {
      require_length("kernel_params", kernel_params.size(), 3, "of gamma, coef0 and degree");
      kernel = {kernel.kind, kernel_params[0], kernel_params[1], kernel_params[2]};
    }
    require_matrix("support_vectors", support_vectors, count);
    return {support_vectors, count, kernel};
  }
};

// As in ONNX Runtime, post_transform does nothing here.
class SVMRegressor {
 public:
  struct Param : SvmParam {
    int64_t n_supports = 0;
    bool one_class = false;

    void fields(Fields& field) {
      SvmParam::fields(field);
      field("n_supports", n_supports);
      field("one_class", one_class);
    }
  };

  static void infer(ShapeContext& node) {
    node.set_output(0, DataType::kFloat32, {count_rows(node), 1});
  }

  SVMRegressor(Node /*node*/, const Param& param)
      : coefficients_(param.coefficients),
        offset_(param.first_rho()),
        gives_sign_(param.one_class) {
    if (param.n_supports == 0) {
      linear_ = param.linear_model(1);
    } else {
      vectors_ = param.vectors(param.n_supports);
      require_length("coefficients", coefficients_.size(), param.n_supports, "support vector");
    }
  }

  void run(const Call& call) const {
    const std::span y(call.output().data<float>(), call.output().size());

    if (vectors_) {
      const Rows<float> x(call);
      x.require_width(vectors_->features());
      vectors_->for_each_row(
          x.data(), x.count(), parallel_of(call), [&](int64_t row, auto* values) {
            const double sum = cpu::weighted_sum(coefficients_.data(), values, vectors_->count());
            y[row] = static_cast<float>(sum + offset_);
          });
    } else {
      project(call, linear_, y.data());
    }

    if (gives_sign_) {
      std::ranges::transform(y, y.begin(), [](float score) { return score > 0 ? 1 : -1; });
    }
  }

 private:
  std::vector<float> coefficients_;
  float offset_;
  bool gives_sign_;
  std::optional<cpu::SupportVectors> vectors_;
  cpu::Projection linear_;
};

class SVMClassifier {
 public:
  struct Param : SvmParam {
    ClassLabelsParam<false> labels;
    Integers vectors_per_class;
    std::vector<float> prob_a;
    std::vector<float> prob_b;

    void fields(Fields& field) {
      SvmParam::fields(field);
      labels.fields(field);
      field("vectors_per_class", vectors_per_class);
      field("prob_a", prob_a);
      field("prob_b", prob_b);
    }

    bool is_linear() const {
      return std::ranges::all_of(vectors_per_class, [](int64_t count) { return count == 0; });
    }
  };

  static void infer(ShapeContext& node) {
    const auto param = node.param<Param>();
    const TensorField labels = param.labels.list();
    const int64_t classes = labels.tensor().size();

    const bool scores_pairs = !param.is_linear() && param.prob_a.empty() && classes > 2;
    set_classifier_outputs(node, labels, scores_pairs ? count_pairs(classes) : classes);
  }

  SVMClassifier(Node /*node*/, const Param& param)
      : labels_(param.labels.list()),
        classes_(labels_.tensor().size()),
        transform_(transform_named(param.post_transform)) {
    if (param.is_linear()) {
      linear_ = param.linear_model(classes_);
      has_negative_coefficient_ = std::ranges::min(param.coefficients) < 0;
    } else {
      pairs_ = read_pairs(param);
      vectors_ = param.vectors(pairs_.class_starts.back());
    }
  }

  void run(const Call& call) const {
    Integers winners(call.output(0).size());
    const int64_t width = call.output(1).dim(1);
    const auto scores_of = [&, scores = call.output(1).data<float>()](int64_t row) {
      return std::span(scores + row * width, width);
    };

    if (vectors_) {
      const Rows<float> x(call);
      x.require_width(vectors_->features());
      vectors_->for_each_row(x.data(), x.count(), parallel_of(call),
                             [&](int64_t row, auto* values) {
                               winners[row] = decide_by_pairs(values, scores_of(row));
                             });
    } else {
      project(call, linear_, scores_of(0).data());
      for_each_row(call, std::ssize(winners), width,
                   [&](int64_t row) { winners[row] = decide_linear(scores_of(row)); });
    }
    pick(labels_.tensor(), winners, call.output(0));
  }

 private:
  static int64_t count_pairs(int64_t classes) { return classes * (classes - 1) / 2; }

  cpu::OneAgainstOne read_pairs(const Param& param) const {
    require(classes_ >= 2, "support vectors need two classes or more");
    require_length("vectors_per_class", param.vectors_per_class.size(), classes_, "class");
    require_length("rho", param.rho.size(), count_pairs(classes_), "pair of classes");
    if (!param.prob_a.empty() || !param.prob_b.empty()) {
      require_length("prob_a", param.prob_a.size(), param.rho.size(), "pair of classes");
      require_length("prob_b", param.prob_b.size(), param.rho.size(), "pair of classes");
    }

    Integers starts = {0};
    for (const int64_t count : param.vectors_per_class) {
      require(0 <= count && count <= std::ssize(param.support_vectors) - starts.back(),
              "vectors_per_class holds ", count, ", which does not fit support_vectors");
      starts.push_back(starts.back() + count);
    }
    require_length("coefficients", param.coefficients.size(), (classes_ - 1) * starts.back(),
                   "support vector and other class");
    return {starts, param.coefficients, param.rho, param.prob_a, param.prob_b};
  }

  // The pairs' votes choose the class, even where the probabilities favour another.
  int64_t decide_by_pairs(const float* kernel_values, std::span<float> scores) const {
    std::vector<float> pair_scores(pairs_.offsets.size());
    const int64_t winner = pairs_.compare_pairs(kernel_values, pair_scores.data());

    if (!pairs_.slopes.empty()) {
      pairs_.write_probabilities(pair_scores.data(), scores.data());
    } else if (classes_ > 2) {
      std::ranges::copy(pair_scores, scores.begin());
    } else {
      const bool is_raw = transform_ == ScoreTransform::kNone;
      cpu::write_both_scores(transform_,
                             is_raw ? cpu::Opposite::kNegative : cpu::Opposite::kComplement,
                             pair_scores[0], scores.data());
      return winner;
    }
    cpu::transform_scores(transform_, scores);
    return winner;
  }

  // ONNX Runtime gives the second of two classes if either score passes a threshold.
  int64_t decide_linear(std::span<float> scores) const {
    const int64_t best = first_highest(scores);
    const bool passes = has_negative_coefficient_ ? scores[best] > 0 : scores[best] >= 0.5F;
    cpu::transform_scores(transform_, scores);
    return classes_ == 2 && passes ? 1 : best;
  }

  TensorField labels_;
  int64_t classes_;
  ScoreTransform transform_;

  std::optional<cpu::SupportVectors> vectors_;
  cpu::OneAgainstOne pairs_;

  cpu::Projection linear_;
  bool has_negative_coefficient_ = false;
};

REGISTER_ML_OPERATOR(SVMRegressor);
REGISTER_ML_OPERATOR(SVMClassifier).outputs(2).accepts({DataType::kString});

}  // namespace
}  // namespace mini_infer::onnx_ml
