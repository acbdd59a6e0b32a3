// Non-maximum suppression. The best score comes first, and of equal ones the earlier.
#pragma once

#include "kernels/cuda/types.h"
#include "kernels/detection_rules.h"

namespace mini_infer::cuda {

struct Suppression {
  DetectionRules rules;
  int64_t images = 0;
  int64_t anchors = 0;
  int64_t classes = 0;

  bool has_classes_first = false;  // in the scores. Otherwise they are [images, anchors, classes]
  bool has_box_for_each_class = false;
  bool has_centres = false;  // A box is its centre and size, not two opposite corners.
  bool has_bases_for_each_image = false;

  const float* scores = nullptr;
  const float* boxes = nullptr;  // [images, anchors, 1 or classes, 4]
  const float* bases = nullptr;  // optional: [1 or images, anchors, 4], which the boxes amend
  void* workspace = nullptr;
};

// Room for rules.most_results in each image. What follows the last is zeros, but for its label and
// an index of -1. Each pointer is optional.
struct Detections {
  int32_t* counts = nullptr;
  float* boxes = nullptr;
  float* scores = nullptr;
  int32_t* labels = nullptr;
  float* labels_as_floats = nullptr;
  int32_t* indices = nullptr;  // With a box for each class, they count through one class first.

  bool has_score_after_box = false;
  bool clips_boxes = false;  // to [0, 1]
  bool applies_sigmoid = false;
  int32_t filling_label = 0;
};

// For either of the ways below. It holds for fewer results too.
size_t workspace_bytes(const Suppression& suppression);

// The best of all classes in each image.
void find_detections(const Suppression& suppression, const Detections& detections,
                     cudaStream_t stream);

// ONNX's way: up to rules.most_results of each class. It waits for the stream, and gives the total.
int64_t suppress_each_class(const Suppression& suppression, cudaStream_t stream);

// After suppress_each_class, with the same workspace. A row is an image, a class and an anchor.
void write_kept_rows(const Suppression& suppression, int64_t* rows, cudaStream_t stream);

}  // namespace mini_infer::cuda
