// TreeEnsemble, and the older TreeEnsembleRegressor and TreeEnsembleClassifier.
#include "kernels/cpu/ml/forest.h"
#include "kernels/cpu/ml/tree_classes.h"
#include "plugin_packs/onnx_ml/tree_fields.h"

namespace mini_infer::onnx_ml {
namespace {

// Trees that compute in doubles for an input of doubles, and otherwise in floats.
class Ensemble {
 public:
  Ensemble(Node node, const cpu::Trees& trees) {
    if (node.input(0).dtype() == DataType::kFloat64) {
      doubles_ = cpu::build_forest<double>(trees);
    } else {
      floats_ = cpu::build_forest<float>(trees);
    }
    for (const cpu::Trees::Node& each : trees.nodes) {
      features_ = max<int64_t>(features_, each.test != cpu::TreeTest::kLeaf ? each.feature + 1 : 0);
    }
  }

  // Calls finish(row, raw scores), which lie in the output if it has their type.
  template <class Finish>
  void score(const Call& call, const OutputTensor& output, Finish finish) const {
    if (call.input(0).dtype() == DataType::kFloat64) {
      score_with(doubles_, call, output, finish);
    } else {
      score_with(floats_, call, output, finish);
    }
  }

 private:
  template <class Real, class Finish>
  void score_with(const cpu::Forest<Real>& forest, const Call& call, const OutputTensor& output,
                  Finish finish) const {
    const Rows<Real> x(call);
    require(x.width() >= features_, "the trees read feature ", features_ - 1,
            ", but the input has only ", x.width(), " features");

    const bool fits_output = output.dtype() == kDataTypeOf<Real>;
    std::vector<Real> apart(fits_output ? 0 : output.size());
    Real* raw = fits_output ? output.data<Real>() : apart.data();

    cpu::score_rows(forest, x.data(), x.count(), x.width(), raw, parallel_of(call));
    for_each_row(call, x.count(), forest.targets, [&](int64_t row) {
      finish(row, std::span(raw + row * forest.targets, forest.targets));
    });
  }

  cpu::Forest<float> floats_;
  cpu::Forest<double> doubles_;
  int64_t features_ = 0;
};

void set_regression_output(ShapeContext& node, DataType dtype) {
  struct TargetsParam {
    int64_t count = 0;

    void fields(Fields& field) { field("n_targets", count); }
  };

  const int64_t targets = node.param<TargetsParam>().count;
  require(0 < targets && targets <= INT32_MAX, "n_targets is ", targets, ", but must be from 1 to ",
          INT32_MAX);
  node.set_output(0, dtype, {count_rows(node), targets});
}

class Regressor {
 public:
  Regressor(Node node, const cpu::Trees& trees, std::vector<double> base_values,
            ScoreTransform transform)
      : ensemble_(node, trees), base_values_(std::move(base_values)), transform_(transform) {
    if (!base_values_.empty()) {
      require_length("base_values", base_values_.size(), trees.targets, "target");
    }
  }

  void run(const Call& call) const {
    const OutputTensor y = call.output();
    auto* floats = y.dtype() == DataType::kFloat32 ? y.data<float>() : nullptr;

    ensemble_.score(call, y, [&]<class Real>(int64_t row, std::span<Real> scores) {
      // As in ONNX Runtime, a target without a vote does not get its base value either.
      for (size_t target = 0; target < scores.size(); ++target) {
        const bool has_base = !base_values_.empty() && cpu::is_scored(scores[target]);
        scores[target] += has_base ? static_cast<Real>(base_values_[target]) : 0;
      }
      if (transform_ != ScoreTransform::kNone) {
        cpu::transform_scores(transform_, scores);
      }
      if (std::is_same_v<Real, double> && floats != nullptr) {
        std::ranges::copy(scores, floats + row * scores.size());
      }
    });
  }

 private:
  Ensemble ensemble_;
  std::vector<double> base_values_;
  ScoreTransform transform_;
};

// Its transforms have ONNX's numbers. ONNX Runtime swaps those of SOFTMAX and LOGISTIC.
struct TreeEnsemble : Regressor {
  using Param = TreesByPositionParam;

  static void infer(ShapeContext& node) {
    require_type(node, 0, TypeClass::kFloat);
    set_regression_output(node, node.input(0).dtype());
  }

  TreeEnsemble(Node node, const Param& param)
      : Regressor(node, param.read(), {},
                  checked_code("post_transform", param.post_transform, ScoreTransform::kProbit)) {}
};

struct TreeEnsembleRegressor : Regressor {
  struct Param {
    TreesByIdParam trees{VotesParam::of_regressor()};
    int64_t targets = 0;
    std::string aggregate_name = "SUM";

    void fields(Fields& field) {
      trees.fields(field);
      field.required("n_targets", targets);
      field("aggregate_function", aggregate_name);
    }

    cpu::Aggregate aggregate() const {
      return choice<cpu::Aggregate>("aggregate_function", aggregate_name,
                                    {"AVERAGE", "SUM", "MIN", "MAX"});
    }
  };

  static void infer(ShapeContext& node) { set_regression_output(node, DataType::kFloat32); }

  TreeEnsembleRegressor(Node node, const Param& param)
      : Regressor(node, param.trees.read(param.targets, param.aggregate()),
                  param.trees.base_values.read(), transform_named(param.trees.post_transform)) {}
};

class TreeEnsembleClassifier {
 public:
  struct Param {
    TreesByIdParam trees{VotesParam::of_classifier()};
    ClassLabelsParam<true> labels;

    void fields(Fields& field) {
      trees.fields(field);
      labels.fields(field);
    }
  };

  static void infer(ShapeContext& node) {
    const TensorField labels = node.param<ClassLabelsParam<true>>().list();
    set_classifier_outputs(node, labels, labels.tensor().size());
  }

  TreeEnsembleClassifier(Node node, const Param& param)
      : TreeEnsembleClassifier(
            node, param,
            param.trees.read(param.labels.list().tensor().size(), cpu::Aggregate::kSum)) {}

  void run(const Call& call) const {
    Integers winners(call.output(0).size());
    auto* scores = call.output(1).data<float>();

    ensemble_.score(call, call.output(1), [&](int64_t row, auto raw) {
      winners[row] = classes_.decide(raw.data(), scores + row * raw.size());
    });
    pick(labels_.tensor(), winners, call.output(0));
  }

 private:
  TreeEnsembleClassifier(Node node, const Param& param, const cpu::Trees& trees)
      : ensemble_(node, trees),
        classes_(trees, base_values_of(param, trees.targets),
                 transform_named(param.trees.post_transform)),
        labels_(param.labels.list()) {
    // ONNX Runtime then gives the class's position, whatever integers the labels are.
    if (classes_.has_two_scores() && param.labels.strings.empty()) {
      labels_ = list_of(Integers{0, 1});
    }
  }

  static std::vector<double> base_values_of(const Param& param, int64_t classes) {
    std::vector<double> values = param.trees.base_values.read();
    if (!values.empty() && !(classes == 2 && values.size() == 1)) {
      require_length("base_values", values.size(), classes, "class");
    }
    return values;
  }

  Ensemble ensemble_;
  cpu::TreeClasses classes_;
  TensorField labels_;
};

REGISTER_ML_OPERATOR(TreeEnsemble).versions(5);
REGISTER_ML_OPERATOR(TreeEnsembleRegressor);
REGISTER_ML_OPERATOR(TreeEnsembleClassifier).outputs(2).accepts({DataType::kString});

}  // namespace
}  // namespace mini_infer::onnx_ml
