#include "mini_infer/config/detection.h"

#include "frontends/config/detector_kinds.h"
#include "frontends/config/labels.h"
#include "frontends/config/scores.h"
#include "host/core/error.h"

namespace mini_infer {
namespace {

constexpr float kDefaultMinScore = 0.25F;
constexpr float kDefaultMaxOverlap = 0.45F;

// The first output tells whether they have an axis for the batch: with one, its rank is 3.
DetectorTable table_of(const Tensor& output, bool has_batch_axis, size_t image) {
  Shape shape = output.shape();
  if (has_batch_axis && !shape.empty() && shape.front() > image) {
    shape.erase(shape.begin());
  } else if (has_batch_axis || image > 0) {
    refuse("an output of the shape {} has no part for each image: set `batch: 1`",
           to_string(shape));
  }
  if (shape.empty() || shape.size() > 2) {
    refuse("an output of the shape {} holds no list of boxes", to_string(output.shape()));
  }

  const size_t rows = shape.front();
  const size_t columns = shape.size() == 2 ? shape.back() : 1;
  DetectorTable table{rows, columns, row_of(output, image * rows * columns, rows * columns)};
  if (std::ranges::any_of(table.values, [](double value) { return std::isnan(value); })) {
    fail(StatusCode::kRuntime, "the model's boxes or scores hold NaN");
  }
  return table;
}

double area_of(const Box& box) {
  return std::max(box.right - box.left, 0.0) * std::max(box.bottom - box.top, 0.0);
}

bool shows_the_same_object(const Box& a, const Box& b, double max_overlap) {
  if (a.index != b.index) {
    return false;
  }
  const double shared = area_of({.left = std::max(a.left, b.left),
                                 .top = std::max(a.top, b.top),
                                 .right = std::min(a.right, b.right),
                                 .bottom = std::min(a.bottom, b.bottom)});
  return shared > max_overlap * (area_of(a) + area_of(b) - shared);
}

// Non-maximum suppression, of boxes that come best first.
std::vector<Box> without_repeats(const std::vector<Box>& boxes, double max_overlap) {
  std::vector<Box> kept;
  for (const Box& box : boxes) {
    const auto hides_it = [&](const Box& one) {
      return shows_the_same_object(one, box, max_overlap);
    };
    if (std::ranges::none_of(kept, hides_it)) {
      kept.push_back(box);
    }
  }
  return kept;
}

double in_picture(double position, const AxisPlacement& axis) {
  return std::clamp<double>((position - axis.offset) / axis.scale, 0, axis.picture_size);
}

void move_into_picture(std::vector<Box>& boxes, const Placement& image) {
  for (Box& box : boxes) {
    box.left = in_picture(box.left, image.x);
    box.right = in_picture(box.right, image.x);
    box.top = in_picture(box.top, image.y);
    box.bottom = in_picture(box.bottom, image.y);
  }

  // Those that lay in a letterbox's bars.
  std::erase_if(boxes, [](const Box& box) { return !(area_of(box) > 0); });
}

void add_labels(FoundBoxes& found, const std::vector<std::string>& labels) {
  if (found.classes > 0 && found.classes != labels.size()) {
    refuse("there are {} labels, but the model has {} classes", labels.size(), found.classes);
  }
  for (Box& box : found.boxes) {
    if (box.index >= labels.size()) {
      refuse("there are {} labels, but the model gave the class {}", labels.size(), box.index);
    }
    box.label = labels[box.index];
  }
}

}  // namespace

Result<Detection> Detection::create(const RunConfig& config, const InferencePlan& plan) {
  return capture([&] {
    Detection detection;
    detection.config_ = config.detect;
    detection.outputs_ = choose_detector_outputs(plan.outputs(), detection.config_.kind);
    if (!config.labels.empty()) {
      detection.labels_ =
          with_context([&] { return config.labels; }, [&] { return read_labels(config.labels); });
    }
    if (const auto mask = std::ranges::find_if(plan.inputs(), supplies);
        mask != plan.inputs().end()) {
      detection.mask_ = *mask;
    }
    return detection;
  });
}

bool Detection::supplies(const TensorInfo& input) {
  return input.name == "pixel_mask" && input.shape.size() == 3;
}

Result<std::vector<std::pair<std::string, Datum>>> Detection::other_inputs(
    const std::vector<Placement>& images) const {
  return capture([&] {
    std::vector<std::pair<std::string, Datum>> inputs;
    if (!mask_) {
      return inputs;
    }

    Shape shape = {std::ssize(images), images.at(0).y.input_size, images.at(0).x.input_size};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto* fixed = std::get_if<int64_t>(&mask_->shape[axis]);
      shape[axis] = fixed != nullptr ? *fixed : shape[axis];
    }

    const Tensor mask = Tensor::create(mask_->dtype, shape).value();
    sdk::AllTypes::visit(mask.dtype(), [&](auto tag) {
      using T = typename decltype(tag)::Type;
      std::ranges::fill(mask.elements<T>(), static_cast<T>(1));
    });
    inputs.emplace_back(mask_->name, mask);
    return inputs;
  });
}

Result<std::vector<std::vector<Box>>> Detection::boxes(const std::vector<Datum>& outputs,
                                                       const std::vector<Placement>& images) const {
  return capture([&] {
    const auto is_tensor = [](const Datum& one) { return std::holds_alternative<Tensor>(one); };
    if (outputs.size() != outputs_.size() || !std::ranges::all_of(outputs, is_tensor)) {
      refuse("the boxes must come as {} tensor(s)", outputs_.size());
    }
    const bool has_batch_axis = std::get<Tensor>(outputs.front()).shape().size() > 2;

    std::vector<std::vector<Box>> all;
    for (const Placement& image : images) {
      std::vector<DetectorTable> tables;
      tables.reserve(outputs.size());
      for (const Datum& output : outputs) {
        tables.push_back(table_of(std::get<Tensor>(output), has_batch_axis, all.size()));
      }

      FoundBoxes found = find_boxes(tables, config_.kind, image, labels_.size(),
                                    config_.min_score.value_or(kDefaultMinScore));
      std::ranges::stable_sort(found.boxes, std::greater(), &Box::score);
      if (found.may_repeat || config_.max_overlap) {
        found.boxes =
            without_repeats(found.boxes, config_.max_overlap.value_or(kDefaultMaxOverlap));
      }
      move_into_picture(found.boxes, image);
      if (!labels_.empty()) {
        add_labels(found, labels_);
      }
      all.push_back(std::move(found.boxes));
    }
    return all;
  });
}

}  // namespace mini_infer
