// The two ways in which ONNX writes trees down. Reading them checks all that the kernel relies on.
#pragma once

#include "kernels/cpu/ml/trees.h"
#include "plugin_packs/onnx_ml/lists.h"

namespace mini_infer::onnx_ml {

// A number that stands for one of an enum's values.
template <class Enum>
Enum checked_code(const char* field, int64_t code, Enum last) {
  require(0 <= code && code <= static_cast<int64_t>(last), field, " holds ", code,
          ", which is not from 0 to ", static_cast<int64_t>(last));
  return static_cast<Enum>(code);
}

// A list that may instead come as a tensor, to hold doubles.
struct RealsParam {
  const char* name;
  const char* tensor_name;
  std::vector<float> floats;
  TensorField tensor;

  void fields(Fields& field) {
    field(name, floats);
    field(tensor_name, tensor);
  }

  std::vector<double> read() const;
};

// The weights of the leaves. A classifier's fields have other names than a regressor's.
struct VotesParam {
  const char* trees_name;
  const char* nodes_name;
  const char* targets_name;
  RealsParam weights;
  Integers trees;
  Integers nodes;
  Integers targets;

  static VotesParam of_classifier() {
    return {"class_treeids",
            "class_nodeids",
            "class_ids",
            {"class_weights", "class_weights_as_tensor"}};
  }

  static VotesParam of_regressor() {
    return {"target_treeids",
            "target_nodeids",
            "target_ids",
            {"target_weights", "target_weights_as_tensor"}};
  }

  void fields(Fields& field) {
    field(trees_name, trees);
    field(nodes_name, nodes);
    field(targets_name, targets);
    weights.fields(field);
  }
};

// Of TreeEnsembleClassifier and TreeEnsembleRegressor: a node is known by its tree's id and its
// own.
struct TreesByIdParam {
  VotesParam votes;
  Integers tree_ids;
  Integers node_ids;
  Integers features;
  Strings modes;
  Integers true_ids;
  Integers false_ids;
  Integers missing_is_true;
  RealsParam thresholds{"nodes_values", "nodes_values_as_tensor"};
  RealsParam hit_rates{"nodes_hitrates", "nodes_hitrates_as_tensor"};  // Only a hint.
  RealsParam base_values{"base_values", "base_values_as_tensor"};
  std::string post_transform = "NONE";

  void fields(Fields& field);
  cpu::Trees read(int64_t targets, cpu::Aggregate aggregate) const;
};

// Of TreeEnsemble: branches and leaves are in lists of their own, and known by their positions.
struct TreesByPositionParam {
  int64_t targets = 0;
  int64_t aggregate = static_cast<int64_t>(cpu::Aggregate::kSum);
  int64_t post_transform = 0;
  Integers roots;
  Integers features;
  TensorField modes;
  TensorField thresholds;
  Integers true_positions;
  Integers false_positions;
  Integers true_is_leaf;
  Integers false_is_leaf;
  Integers missing_is_true;
  TensorField members;
  TensorField hit_rates;  // Only a hint.
  Integers leaf_targets;
  TensorField leaf_weights;

  void fields(Fields& field);
  cpu::Trees read() const;
};

}  // namespace mini_infer::onnx_ml
