// LinearClassifier and LinearRegressor.
#include "plugin_packs/onnx_ml/linear.h"

namespace mini_infer::onnx_ml {
namespace {

struct LinearParam {
  std::vector<float> coefficients;
  std::vector<float> intercepts;
  std::string post_transform = "NONE";

  void fields(Fields& field) {
    field.required("coefficients", coefficients);
    field("intercepts", intercepts);
    field("post_transform", post_transform);
  }

  cpu::Projection projection(Value x, int64_t scores) const {
    require_matrix("coefficients", coefficients, scores);
    std::vector<float> used = coefficients;

    // ONNX Runtime's own example file declares fewer features than it has coefficients for, and it
    // reads the first ones. Where the width is open, too few features are the caller's mistake.
    const int64_t declared = x.rank() > 0 ? x.dim(-1).number().value_or(0) : 0;
    if (0 < declared && declared < std::ssize(used) / scores) {
      used.resize(declared * scores);
    }

    if (intercepts.empty()) {
      return {used, std::vector<float>(scores)};
    }
    require_length("intercepts", intercepts.size(), scores, "score");
    return {used, intercepts};
  }
};

class LinearRegressor {
 public:
  struct Param : LinearParam {
    int64_t targets = 1;

    void fields(Fields& field) {
      LinearParam::fields(field);
      field("targets", targets);
    }
  };

  static void infer(ShapeContext& node) {
    const auto param = node.param<Param>();
    require_matrix("coefficients", param.coefficients, param.targets);
    node.set_output(0, DataType::kFloat32, {count_rows(node), param.targets});
  }

  LinearRegressor(Node node, const Param& param)
      : projection_(param.projection(node.input(0), param.targets)),
        transform_(transform_named(param.post_transform)) {}

  void run(const Call& call) const {
    auto* y = call.output().data<float>();
    const int64_t targets = projection_.size();

    project(call, projection_, y);
    if (transform_ != ScoreTransform::kNone) {
      for_each_row(call, call.output().dim(0), targets, [&](int64_t row) {
        cpu::transform_scores(transform_, std::span(y + row * targets, targets));
      });
    }
  }

 private:
  cpu::Projection projection_;
  ScoreTransform transform_;
};

class LinearClassifier {
 public:
  struct Param : LinearParam {
    ClassLabelsParam<false> labels;
    int64_t multi_class = 0;  // It says only how the model was trained.

    void fields(Fields& field) {
      LinearParam::fields(field);
      labels.fields(field);
      field("multi_class", multi_class);
    }
  };

  static void infer(ShapeContext& node) {
    const TensorField labels = node.param<ClassLabelsParam<false>>().list();
    set_classifier_outputs(node, labels, labels.tensor().size());
  }

  // Two classes may share one score.
  LinearClassifier(Node node, const Param& param)
      : labels_(param.labels.list()),
        classes_(labels_.tensor().size()),
        projection_(param.projection(node.input(0),
                                     classes_ == 2 && param.intercepts.size() == 1 ? 1 : classes_)),
        transform_(transform_named(param.post_transform)) {}

  void run(const Call& call) const {
    Integers winners(call.output(0).size());
    auto* scores = call.output(1).data<float>();

    if (projection_.size() == classes_) {
      project(call, projection_, scores);
      for_each_row(call, std::ssize(winners), classes_, [&](int64_t row) {
        const std::span own(scores + row * classes_, classes_);
        winners[row] = first_highest(own);
        cpu::transform_scores(transform_, own);
      });
    } else {
      std::vector<float> second(winners.size());
      project(call, projection_, second.data());
      for_each_row(call, std::ssize(winners), classes_, [&](int64_t row) {
        winners[row] = second[row] > 0 ? 1 : 0;
        cpu::write_both_scores(transform_, cpu::Opposite::kComplement, second[row],
                               scores + row * classes_);
      });
    }
    pick(labels_.tensor(), winners, call.output(0));
  }

 private:
  TensorField labels_;
  int64_t classes_;
  cpu::Projection projection_;
  ScoreTransform transform_;
};

REGISTER_ML_OPERATOR(LinearRegressor);
REGISTER_ML_OPERATOR(LinearClassifier).outputs(2).accepts({DataType::kString});

}  // namespace
}  // namespace mini_infer::onnx_ml
