// The operators on boxes: RoiAlign, MaxRoiPool and NonMaxSuppression.
#include "plugin_packs/common/onnx/detection.h"
#include "kernels/cpu/extra/regions.h"
#include "kernels/cpu/extra/suppression.h"
#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/cpu_extra/images.h"

namespace mini_infer::cpu_packs {
namespace {

void require_image(const Tensor& images, double item) {
  require(0 <= item && item < static_cast<double>(images.dim(0)), "a box is in image ",
          cpu::round_down(cpu::tame(item)), ", but the batch has ", images.dim(0));
}

class RoiAlign : public RealPlugin<RoiAlign, RoiAlignParam> {
 public:
  bool accept(Node node) {
    alignment_ = {.spatial_scale = param().spatial_scale,
                  .sampling_ratio = param().sampling_ratio,
                  .half_pixel = param().is_half_pixel(node.version()),
                  .averages = param().averages()};
    return true;
  }

  template <class T>
  void enqueue(const Call& call) const {
    const Integers items = input_or_field(call, 2);
    for (const int64_t item : items) {
      require_image(call.input(0), static_cast<double>(item));
    }
    const bool all_fit =
        cpu::roi_align(alignment_, input_images<T>(call.input(0)), call.input(1).data<T>(),
                       items.data(), output_images<T>(call.output()), parallel_of(call));
    require(all_fit, "a box is not finite, or its bins are too large to sample");
  }

 private:
  cpu::RoiAlignment alignment_;
};

struct MaxRoiPool : RealPlugin<MaxRoiPool, MaxRoiPoolParam> {
  template <class T>
  void enqueue(const Call& call) const {
    const Tensor boxes = call.input(1);
    for (int64_t box = 0; box < boxes.dim(0); ++box) {
      require_image(call.input(0), boxes.data<T>()[box * boxes.dim(1)]);
    }
    cpu::max_roi_pool(param().spatial_scale, input_images<T>(call.input(0)), boxes.data<T>(),
                      output_images<T>(call.output()), parallel_of(call));
  }
};

class NonMaxSuppression : public CPUPlugin<NonMaxSuppression, SuppressionParam> {
 public:
  void enqueue(const Call& call) const {
    const Tensor scores = call.input(Param::kScores);
    const int64_t classes = scores.dim(1);
    const int64_t count = scores.dim(2);
    const cpu::Suppression settings{
        .most_boxes = Param::setting<int64_t>(call, Param::kMostBoxes, 0),
        .overlap_threshold = Param::setting<float>(call, Param::kOverlapThreshold, 0),
        .score_threshold =
            Param::setting(call, Param::kScoreThreshold, -std::numeric_limits<float>::infinity()),
        .has_centre = param().center_point_box};

    std::vector<Integers> chosen(scores.size(0, 2));
    call.parallel_for(std::ssize(chosen), [&](int64_t list, int /*worker*/) {
      const float* boxes = call.input(Param::kBoxes).data<float>() + list / classes * count * 4;
      chosen[list] =
          cpu::suppress_overlaps(settings, boxes, scores.data<float>() + list * count, count);
    });

    Integers rows;
    for (int64_t list = 0; list < std::ssize(chosen); ++list) {
      for (const int64_t box : chosen[list]) {
        rows.insert(rows.end(), {list / classes, list % classes, box});
      }
    }
    std::copy(rows.begin(), rows.end(),
              call.allocate_output(0, {std::ssize(rows) / 3, 3}).data<int64_t>());
  }
};

REGISTER_PLUGIN(RoiAlign, "", "RoiAlign");
REGISTER_PLUGIN(MaxRoiPool, "", "MaxRoiPool");
REGISTER_PLUGIN(NonMaxSuppression, "", "NonMaxSuppression");

}  // namespace
}  // namespace mini_infer::cpu_packs
