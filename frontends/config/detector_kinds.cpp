#include "frontends/config/detector_kinds.h"

#include "frontends/config/nearest.h"
#include "frontends/config/scores.h"
#include "frontends/config/words.h"
#include "host/core/error.h"

namespace mini_infer {
namespace {

using Tables = std::vector<DetectorTable>;
using Names = std::vector<std::string>;

constexpr size_t kCoordinates = 4;

// For each list of words, the output with the shortest name that holds one. Empty if any is
// missing.
Names outputs_named(const std::vector<TensorInfo>& outputs, const std::vector<Names>& wanted) {
  Names found;
  for (const Names& hints : wanted) {
    std::string& best = found.emplace_back();
    for (const TensorInfo& output : outputs) {
      const std::string name = lower_case(output.name);
      const auto is_in_name = [&](const std::string& hint) { return name.find(hint) != name.npos; };
      if (std::ranges::any_of(hints, is_in_name) && (best.empty() || name.size() < best.size())) {
        best = output.name;
      }
    }
    if (best.empty()) {
      return {};
    }
  }
  return found;
}

// YOLOv5 has three anchors for each cell, at the strides from 8 to 32, or to 64.
bool has_yolov5_anchors(size_t rows, const Placement& image) {
  size_t anchors = 0;
  for (const int64_t stride : {8, 16, 32, 64}) {
    anchors += 3 * (image.x.input_size / stride) * (image.y.input_size / stride);
    if (stride >= 32 && anchors == rows) {
      return true;
    }
  }
  return false;
}

DetectorKind kind_of_table(const DetectorTable& table, const Placement& image) {
  constexpr size_t kMostQueries = 1000;  // A YOLO of one class has more anchors.

  if (has_yolov5_anchors(table.rows, image)) {
    return DetectorKind::kYolov5;
  }
  if (table.columns == kCoordinates + 2 && table.rows <= kMostQueries) {
    return DetectorKind::kRows;
  }
  const size_t fewest_anchors = (image.x.input_size / 32) * (image.y.input_size / 32);
  if (table.rows > kCoordinates && table.columns > std::max(table.rows, fewest_anchors)) {
    return DetectorKind::kYolo;
  }
  refuse("an output of {} rows of {} could hold boxes in several ways: set `detector`", table.rows,
         table.columns);
}

// DETR has a score for "no object", and its successors have none.
DetectorKind kind_of_transformer(size_t scores, size_t labels) {
  if (labels == 0) {
    refuse("only the number of classes tells DETR from RT-DETR: set `labels` or `detector`");
  }
  return labels == scores ? DetectorKind::kRtDetr : DetectorKind::kDetr;
}

class BoxFinder {
 public:
  BoxFinder(const Tables& tables, DetectorKind kind, double min_score)
      : tables_(tables), first_(tables.front()), kind_(kind), min_score_(min_score) {}

  FoundBoxes find(const Placement& image) {
    if (kind_ == DetectorKind::kYolo) {
      read_yolo();
    } else if (kind_ == DetectorKind::kYolov5) {
      read_yolov5();
    } else if (kind_ == DetectorKind::kRows) {
      read_rows();
    } else if (kind_ == DetectorKind::kDetr || kind_ == DetectorKind::kRtDetr) {
      read_transformer();
    } else {
      read_lists();
    }

    // Some exporters give fractions of the input. No real box ends within two pixels of the corner.
    if (largest_coordinate_ <= 2) {
      for (Box& box : found_.boxes) {
        box.left *= image.x.input_size;
        box.right *= image.x.input_size;
        box.top *= image.y.input_size;
        box.bottom *= image.y.input_size;
      }
    }
    return std::move(found_);
  }

 private:
  using Coordinates = std::array<double, kCoordinates>;

  static Coordinates coordinates(const DetectorTable& table, size_t row) {
    return {table.at(row, 0), table.at(row, 1), table.at(row, 2), table.at(row, 3)};
  }

  static Coordinates around_centre(const Coordinates& box) {
    const auto [x, y, width, height] = box;
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  }

  void require(bool fits, std::string_view form) const {
    if (!fits) {
      refuse("`detector: {}` takes {}, not {}", words::kDetectors.at(static_cast<size_t>(kind_)),
             form, join(tables_, " and ", [](const DetectorTable& table) {
               return fmt::format("{} rows of {}", table.rows, table.columns);
             }));
    }
  }

  void add(double score, double index, const Coordinates& corners) {
    largest_coordinate_ = std::max({largest_coordinate_, corners[2], corners[3]});
    if (score < min_score_ || score <= 0) {
      return;
    }
    if (index < 0 || index > INT32_MAX || index != std::floor(index)) {
      refuse("a box has the class {}, so the outputs are of another form: set `detector`", index);
    }
    const auto [left, top, right, bottom] = corners;
    found_.boxes.push_back({static_cast<size_t>(index), "", score, left, top, right, bottom});
  }

  void add_best(std::span<const double> scores, double factor, const Coordinates& centred) {
    const auto best = std::ranges::max_element(scores);
    add(*best * factor, static_cast<double>(best - scores.begin()), around_centre(centred));
  }

  void read_yolo() {
    require(first_.rows > kCoordinates,
            "a column for each anchor, of 4 coordinates and the scores");
    found_ = {.classes = first_.rows - kCoordinates, .may_repeat = true};

    std::vector<double> column(first_.rows);
    for (size_t anchor = 0; anchor < first_.columns; ++anchor) {
      for (size_t row = 0; row < first_.rows; ++row) {
        column[row] = first_.at(row, anchor);
      }
      add_best(std::span(column).subspan(kCoordinates), 1,
               {column[0], column[1], column[2], column[3]});
    }
  }

  void read_yolov5() {
    require(first_.columns > kCoordinates + 1, "rows of 4 coordinates, an objectness and scores");
    found_ = {.classes = first_.columns - kCoordinates - 1, .may_repeat = true};

    for (size_t row = 0; row < first_.rows; ++row) {
      add_best({&first_.values[row * first_.columns + kCoordinates + 1], found_.classes},
               first_.at(row, kCoordinates), coordinates(first_, row));
    }
  }

  void read_rows() {
    require(first_.columns == kCoordinates + 2, "rows of 4 coordinates, a score and a class");
    for (size_t row = 0; row < first_.rows; ++row) {
      add(first_.at(row, kCoordinates), first_.at(row, kCoordinates + 1), coordinates(first_, row));
    }
  }

  void read_transformer() {
    const DetectorTable& logits = tables_[1];
    const bool has_no_object = kind_ == DetectorKind::kDetr;
    require(first_.columns == kCoordinates && logits.rows == first_.rows &&
                logits.columns > (has_no_object ? 1 : 0),
            "a row of 4 coordinates and a row of logits for each query");
    found_.classes = logits.columns - (has_no_object ? 1 : 0);

    for (size_t row = 0; row < first_.rows; ++row) {
      const double* start = &logits.values[row * logits.columns];
      std::vector<double> scores(start, start + logits.columns);
      if (has_no_object) {
        softmax(scores);
        add_best(std::span(scores).first(found_.classes), 1, coordinates(first_, row));
        continue;
      }
      for (size_t index = 0; index < scores.size(); ++index) {
        add(1 / (1 + std::exp(-scores[index])), static_cast<double>(index),
            around_centre(coordinates(first_, row)));
      }
    }
  }

  void read_lists() {
    const std::vector<double>& scores = tables_[1].values;
    const std::vector<double>& classes = tables_[2].values;
    require(first_.columns == kCoordinates && scores.size() == first_.rows &&
                classes.size() == first_.rows,
            "4 coordinates, a score and a class for each box");

    for (size_t row = 0; row < first_.rows; ++row) {
      const auto [a, b, c, d] = coordinates(first_, row);
      add(scores[row], classes[row],
          kind_ == DetectorKind::kTensorFlow ? Coordinates{b, a, d, c} : Coordinates{a, b, c, d});
    }
  }

  const Tables& tables_;
  const DetectorTable& first_;
  DetectorKind kind_;
  double min_score_;
  double largest_coordinate_ = 0;
  FoundBoxes found_;
};

}  // namespace

std::vector<std::string> choose_detector_outputs(const std::vector<TensorInfo>& outputs,
                                                 std::optional<DetectorKind>& kind) {
  using enum DetectorKind;
  Names transformer = outputs_named(outputs, {{"box"}, {"logits"}});
  Names lists = outputs_named(outputs, {{"box"}, {"score"}, {"label", "class"}});

  if (!transformer.empty() && (!kind || kind == kDetr || kind == kRtDetr)) {
    return transformer;
  }
  if (!lists.empty() && (!kind || kind == kBoxes || kind == kTensorFlow)) {
    kind = kind.value_or(lists.front() == "detection_boxes" ? kTensorFlow : kBoxes);
    return lists;
  }
  if (kind ? kind == kYolo || kind == kYolov5 || kind == kRows : outputs.size() == 1) {
    return {outputs.at(0).name};
  }
  refuse(
      "cannot find boxes in the outputs {}. They must be `logits` and `boxes`; or `boxes`, "
      "`scores` "
      "and `labels`; or else one table, which must come first and be named by `detector`",
      join(outputs, ", ", [](const TensorInfo& output) { return output.name; }));
}

FoundBoxes find_boxes(const std::vector<DetectorTable>& tables, std::optional<DetectorKind> kind,
                      const Placement& image, size_t labels, double min_score) {
  if (!kind) {
    kind = tables.size() == 1 ? kind_of_table(tables.front(), image)
                              : kind_of_transformer(tables.back().columns, labels);
  }
  return BoxFinder(tables, *kind, min_score).find(image);
}

}  // namespace mini_infer
