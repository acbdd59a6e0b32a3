// The fields of three makers' non-maximum suppression, and the rules that they stand for.
#pragma once

#include <cmath>

#include "kernels/detection_rules.h"
#include "plugin_packs/common/detection/makers.h"

namespace mini_infer::detection_ops {

enum SuppressionInput { kBoxes, kScores, kAnchors };

// The rules' bounds include the number itself. Nothing is above infinity.
inline float just_above(float number) {
  return number == INFINITY ? NAN : std::nextafter(number, INFINITY);
}

struct EfficientNmsParam : PluginName {
  float score_threshold = 0.5;
  float iou_threshold = 0.5;
  int64_t max_output_boxes = 100;
  int64_t background_class = -1;
  bool score_activation = false;
  bool class_agnostic = false;
  int64_t box_coding = 0;  // 1 for a centre and a size.

  void fields(Fields& field) {
    PluginName::fields(field);
    field("score_threshold", score_threshold);
    field("iou_threshold", iou_threshold);
    field("max_output_boxes", max_output_boxes);
    field("background_class", background_class);
    field("score_activation", score_activation);
    field("class_agnostic", class_agnostic);
    field("box_coding", box_coding);
  }

  DetectionRules rules() const {
    // As many as TensorRT looks at, on all but its smallest GPUs.
    constexpr int64_t kMostCandidates = 5000;

    return {.most_results = max_output_boxes,
            .background = background_class,
            .least_score = score_activation ? threshold_as_logit() : score_threshold,
            .least_overlap = iou_threshold,
            .most_candidates = kMostCandidates,
            .mixes_classes = class_agnostic};
  }

  // Only the results go through the sigmoid, so the threshold goes back through it.
  float threshold_as_logit() const {
    return score_threshold <= 0 ? -INFINITY
                                : std::log(score_threshold / std::max(1 - score_threshold, 0.0F));
  }
};

template <class Param>
DetectionRules batched_rules(const Param& param) {
  return {.most_results = param.keep_top_k,
          .background = param.background_label,
          .least_score = just_above(param.score_threshold),
          .least_overlap = just_above(param.iou_threshold),
          .most_of_a_class = param.top_k > 0 ? param.top_k : DetectionRules::kAll};
}

struct BatchedNmsParam : PluginName {
  bool share_location = true;
  int64_t background_label = -1;
  std::optional<int64_t> classes;
  int64_t top_k = 0;
  int64_t keep_top_k = 0;
  float score_threshold = 0;
  float iou_threshold = 0;
  bool is_normalized = true;
  bool clips_boxes = true;
  int64_t score_bits = 16;  // Only makes TensorRT's sort faster.
  bool caffe_semantics = true;

  void fields(Fields& field) {
    PluginName::fields(field);
    field("shareLocation", share_location);
    field("backgroundLabelId", background_label);
    field("numClasses", classes);
    field.required("topK", top_k);
    field.required("keepTopK", keep_top_k);
    field.required("scoreThreshold", score_threshold);
    field.required("iouThreshold", iou_threshold);
    field("isNormalized", is_normalized);
    field("clipBoxes", clips_boxes);
    field("scoreBits", score_bits);
    field("caffeSemantics", caffe_semantics);
  }

  DetectionRules rules() const {
    DetectionRules result = batched_rules(*this);
    result.box_margin = is_normalized ? 0 : 1;
    result.intersection_margin = caffe_semantics ? result.box_margin : 0;
    return result;
  }
};

struct DeployedNmsParam : PluginName {
  int64_t background_label = -1;
  std::optional<int64_t> classes;
  int64_t top_k = 0;
  int64_t keep_top_k = 0;
  float score_threshold = 0;
  float iou_threshold = 0;
  bool is_normalized = false;  // mmdeploy adds no pixel to a side either way.
  bool clips_boxes = true;
  bool returns_index = false;

  void fields(Fields& field) {
    PluginName::fields(field);
    field("background_label_id", background_label);
    field("num_classes", classes);
    field("topk", top_k);
    field.required("keep_topk", keep_top_k);
    field("score_threshold", score_threshold);
    field.required("iou_threshold", iou_threshold);
    field("is_normalized", is_normalized);
    field("clip_boxes", clips_boxes);
    field("return_index", returns_index);
  }

  DetectionRules rules() const {
    DetectionRules result = batched_rules(*this);
    result.orders_corners = false;
    return result;
  }
};

}  // namespace mini_infer::detection_ops
