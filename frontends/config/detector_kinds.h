// The forms in which detectors give their boxes.
#pragma once

#include "mini_infer/config/detection.h"

namespace mini_infer {

// What one output holds for one image: a matrix, or a single column.
struct DetectorTable {
  size_t rows = 0;
  size_t columns = 0;
  std::vector<double> values;

  double at(size_t row, size_t column) const { return values[row * columns + column]; }
};

struct FoundBoxes {
  std::vector<Box> boxes;   // In the input's pixels, and without labels.
  size_t classes = 0;       // 0 if the outputs do not show their number.
  bool may_repeat = false;  // One object may have many boxes.
};

// The outputs that `find_boxes` needs. Also settles the kind, where their names show it.
std::vector<std::string> choose_detector_outputs(const std::vector<TensorInfo>& outputs,
                                                 std::optional<DetectorKind>& kind);

// Without a kind, the tables' sizes and the number of labels decide it.
FoundBoxes find_boxes(const std::vector<DetectorTable>& tables, std::optional<DetectorKind> kind,
                      const Placement& image, size_t labels, double min_score);

}  // namespace mini_infer
