// Non-maximum suppression with a fixed number of results, in three makers' forms.
#include <cmath>

#include "kernels/cpu/detection/best_boxes.h"
#include "plugin_packs/common/detection/suppression.h"
#include "plugin_packs/detection_ops/registration.h"

namespace mini_infer::detection_ops {
namespace {

using cpu::Corners;
using cpu::Detection;

// Scores are [batch, anchors, classes], and boxes [batch, anchors, 4] or, with a box for each
// class, [batch, anchors, classes, 4]. Either may have a further axis of size 1.
void require_boxes_and_scores(const ShapeContext& node, int64_t results) {
  common_type(node, TypeClass::kFloat);
  require_rank(node, kBoxes, 3, 4);
  require_rank(node, kScores, 3, 4);
  require(results > 0, "the number of boxes to keep must be positive, not ", results);

  const Value boxes = node.input(kBoxes);
  const Value scores = node.input(kScores);
  node.require(boxes.dim(0) == scores.dim(0), "the boxes and the scores differ in batch size");
  node.require(boxes.dim(1) == scores.dim(1), "the boxes and the scores differ in number");
  node.require(boxes.dim(-1) == 4, "a box must have 4 numbers");
  if (scores.rank() == 4) {
    node.require(scores.dim(3) == 1, "the scores' fourth axis must have size 1");
  }
  if (boxes.rank() == 4) {
    node.require_broadcasts_to(boxes.dim(2), scores.dim(2),
                               "there must be one box for all classes, or one for each");
  }
}

void require_classes(const ShapeContext& node, std::optional<int64_t> count) {
  if (count) {
    node.require(node.input(kScores).dim(2) == *count, "the scores have another number of classes");
  }
}

Corners corners_at(const float* numbers) {
  return {numbers[0], numbers[1], numbers[2], numbers[3]};
}

Corners given_box(const Tensor& boxes, int64_t image, int64_t anchor, int64_t label) {
  const int64_t of_anchor = boxes.rank() == 4 ? boxes.dim(2) : 1;
  const int64_t place = (image * boxes.dim(1) + anchor) * of_anchor + (of_anchor > 1 ? label : 0);
  return corners_at(boxes.data<float>() + 4 * place);
}

// Each maker fills the rest of its fixed-size outputs with zeros and a label of its choice.
template <class ReadBox, class Write>
void for_each_image(const Call& call, const DetectionRules& rules, int64_t filling_label,
                    const ReadBox& read_box, const Write& write) {
  const Tensor scores = call.input(kScores);
  call.parallel_for(scores.dim(0), [&](int64_t image, int /*worker*/) {
    std::vector<Detection> found = cpu::find_best_boxes(
        rules, scores.data<float>() + image * scores.size(1, 3), scores.dim(1), scores.dim(2),
        [&](int64_t anchor, int64_t label) { return read_box(image, anchor, label); });

    const auto count = static_cast<int32_t>(found.size());
    found.resize(rules.most_results, {.anchor = -1, .label = filling_label});
    write(image, count, found);
  });
}

// Does nothing where the node leaves the output out.
template <class T>
void put(const Call& call, int output, int64_t place, T value) {
  if (call.has_output(output)) {
    call.output(output).data<T>()[place] = value;
  }
}

void put_box(const Call& call, int output, int64_t place, const Corners& box, bool clips) {
  for (const float coordinate : box) {
    put(call, output, place++, clips ? std::clamp(coordinate, 0.0F, 1.0F) : coordinate);
  }
}

void set_count_boxes_scores_labels(ShapeContext& node, const Shape& count_shape, int64_t results,
                                   DataType label_type) {
  const DataType dtype = node.input(kBoxes).dtype();
  const Dim batch = node.input(kBoxes).dim(0);
  node.set_output(0, DataType::kInt32, count_shape);
  node.set_output(1, dtype, {batch, results, 4});
  node.set_output(2, dtype, {batch, results});
  node.set_output(3, label_type, {batch, results});
}

class EfficientNms : public CPUPlugin<EfficientNms, EfficientNmsParam> {
 public:
  static void infer_output_shapes(ShapeContext& node, const Param& param) {
    require_boxes_and_scores(node, param.max_output_boxes);
    require(param.box_coding == 0 || param.box_coding == 1, "box_coding must be 0 or 1");

    const Value boxes = node.input(kBoxes);
    if (const Value anchors = node.input(kAnchors)) {
      require_rank(node, kAnchors, 3);
      require_shape(node, kAnchors, {anchors.dim(0), boxes.dim(1), 4});
      node.require_broadcasts_to(anchors.dim(0), boxes.dim(0),
                                 "the anchors have another batch size");
    }
    set_count_boxes_scores_labels(node, {boxes.dim(0), 1}, param.max_output_boxes,
                                  DataType::kInt32);
  }

  void enqueue(const Call& call) const {
    const DetectionRules rules = param().rules();
    const auto read_box = [&](int64_t image, int64_t anchor, int64_t label) {
      return decode(call, given_box(call.input(kBoxes), image, anchor, label), image, anchor);
    };
    const auto write = [&](int64_t image, int32_t count, const std::vector<Detection>& found) {
      put(call, 0, image, count);
      int64_t place = image * rules.most_results;
      for (const auto& [anchor, label, score, box] : found) {
        const bool is_logit = param().score_activation && anchor >= 0;
        put_box(call, 1, 4 * place, box, false);
        put(call, 2, place, is_logit ? 1 / (1 + std::exp(-score)) : score);
        put(call, 3, place++, static_cast<int32_t>(label));
      }
    };
    for_each_image(call, rules, 0, read_box, write);
  }

 private:
  Corners decode(const Call& call, Corners box, int64_t image, int64_t anchor) const {
    const bool has_centre = param().box_coding == 1;

    if (call.has_input(kAnchors)) {
      const Tensor anchors = call.input(kAnchors);
      const Corners base = given_box(anchors, anchors.dim(0) > 1 ? image : 0, anchor, 0);
      if (has_centre) {
        box = {box[0] * base[2] + base[0], box[1] * base[3] + base[1], base[2] * std::exp(box[2]),
               base[3] * std::exp(box[3])};
      } else {
        std::ranges::transform(cpu::in_order(box), cpu::in_order(base), box.begin(), std::plus());
      }
    }

    if (!has_centre) {
      return box;
    }
    return {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
  }
};

auto given_boxes_of(const Call& call) {
  return [&call](int64_t image, int64_t anchor, int64_t label) {
    return given_box(call.input(kBoxes), image, anchor, label);
  };
}

struct BatchedNms : CPUPlugin<BatchedNms, BatchedNmsParam> {
  static void infer_output_shapes(ShapeContext& node, const Param& param) {
    require_boxes_and_scores(node, param.keep_top_k);
    require_rank(node, kBoxes, 4);
    require_classes(node, param.classes);

    const Value boxes = node.input(kBoxes);
    node.require(boxes.dim(2) == (param.share_location ? 1 : node.input(kScores).dim(2)),
                 "the boxes' third axis does not agree with shareLocation");

    const bool is_dynamic = node.op_type() == "BatchedNMSDynamic_TRT";
    set_count_boxes_scores_labels(node, is_dynamic ? Shape{boxes.dim(0), 1} : Shape{boxes.dim(0)},
                                  param.keep_top_k, boxes.dtype());
  }

  void enqueue(const Call& call) const {
    const DetectionRules rules = param().rules();
    const auto write = [&](int64_t image, int32_t count, const std::vector<Detection>& found) {
      put(call, 0, image, count);
      int64_t place = image * rules.most_results;
      for (const Detection& each : found) {
        put_box(call, 1, 4 * place, each.box, param().clips_boxes);
        put(call, 2, place, each.score);
        put(call, 3, place++, static_cast<float>(each.label));
      }
    };
    for_each_image(call, rules, -1, given_boxes_of(call), write);
  }
};

// mmdeploy's, which puts each score after its box.
struct DeployedNms : CPUPlugin<DeployedNms, DeployedNmsParam> {
  static void infer_output_shapes(ShapeContext& node, const Param& param) {
    require_boxes_and_scores(node, param.keep_top_k);
    require_classes(node, param.classes);
    require(param.returns_index || !node.output(2), "a third output needs return_index");

    const Value boxes = node.input(kBoxes);
    node.set_output(0, boxes.dtype(), {boxes.dim(0), param.keep_top_k, 5});
    node.set_output(1, DataType::kInt32, {boxes.dim(0), param.keep_top_k});
    node.set_output(2, DataType::kInt32, {boxes.dim(0), param.keep_top_k});
  }

  void enqueue(const Call& call) const {
    const DetectionRules rules = param().rules();

    // With a box for each class, an index counts through the classes one after the other.
    const Tensor boxes = call.input(kBoxes);
    const int64_t class_step = boxes.rank() == 4 && boxes.dim(2) > 1 ? boxes.dim(1) : 0;

    const auto write = [&](int64_t image, int32_t /*count*/, const std::vector<Detection>& found) {
      int64_t place = image * rules.most_results;
      for (const auto& [anchor, label, score, box] : found) {
        put_box(call, 0, 5 * place, box, param().clips_boxes);
        put(call, 0, 5 * place + 4, score);
        put(call, 1, place, static_cast<int32_t>(label));
        put(call, 2, place++, static_cast<int32_t>(anchor < 0 ? -1 : label * class_step + anchor));
      }
    };
    for_each_image(call, rules, -1, given_boxes_of(call), write);
  }
};

template <class Plugin, int kMostInputs, int kFewestOutputs, int kMostOutputs>
void add_suppression(const char* domain, const char* op_type) {
  add_plugin<Plugin>(domain, op_type).inputs(2, kMostInputs).outputs(kFewestOutputs, kMostOutputs);
}

std::vector<Value> some_boxes_and_scores(Example& example) {
  return {example.input({2, 19, 1, 4}), example.input({2, 19, 3})};
}

void efficient_example(Example& example, const Operator& op) {
  example.patch().add_node(op, some_boxes_and_scores(example), NoParam(), 4);
}

template <class Param, int kOutputs>
void batched_example(Example& example, const Operator& op) {
  Param param;
  param.top_k = 11;
  param.keep_top_k = 7;
  param.iou_threshold = 0.5;
  example.patch().add_node(op, some_boxes_and_scores(example), param, kOutputs);
}

DEFINE_OPERATOR(kTensorRt, "EfficientNMS_TRT", add_suppression<EfficientNms, 3, 4, 4>,
                efficient_example);
DEFINE_OPERATOR(kTensorRt, "BatchedNMS_TRT", add_suppression<BatchedNms, 2, 4, 4>,
                batched_example<BatchedNmsParam, 4>);
DEFINE_OPERATOR(kTensorRt, "BatchedNMSDynamic_TRT", add_suppression<BatchedNms, 2, 4, 4>,
                batched_example<BatchedNmsParam, 4>);
DEFINE_OPERATOR(kOpenMmLab, "TRTBatchedNMS", add_suppression<DeployedNms, 2, 2, 3>,
                batched_example<DeployedNmsParam, 2>);

}  // namespace
}  // namespace mini_infer::detection_ops
