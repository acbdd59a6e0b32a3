// The operators on boxes: RoiAlign, MaxRoiPool and NonMaxSuppression.
#include "plugin_packs/cpu_extra/samples.h"

namespace mini_infer::cpu_packs {
namespace {

void require_image_and_boxes(const ShapeContext& node, int64_t box_length) {
  common_type(node, TypeClass::kFloat, 0, 2);
  require_rank(node, 0, 4);
  require_rank(node, 1, 2);
  require_shape(node, 1, {node.input(1).dim(0), box_length});
}

// The first of an image's planes.
template <class T>
const T* image_of(const Tensor& images, double item) {
  require(0 <= item && item < static_cast<double>(images.dim(0)), "a box is in image ",
          round_down(tame(item)), ", but the batch has ", images.dim(0));
  return images.data<T>() + static_cast<int64_t>(item) * images.size(1, 4);
}

struct RoiAlignParam {
  std::optional<std::string> coordinate_transformation_mode;
  std::string mode = "avg";
  int64_t output_height = 1;
  int64_t output_width = 1;
  int64_t sampling_ratio = 0;
  float spatial_scale = 1;

  void fields(Fields& field) {
    field("coordinate_transformation_mode", coordinate_transformation_mode);
    field("mode", mode);
    field("output_height", output_height);
    field("output_width", output_width);
    field("sampling_ratio", sampling_ratio);
    field("spatial_scale", spatial_scale);
  }
};

class RoiAlign : public RealPlugin<RoiAlign, RoiAlignParam> {
 public:
  static void infer_output_shapes(ShapeContext& node, const RoiAlignParam& param) {
    require_image_and_boxes(node, 4);
    require_type(node, 2, TypeClass::kIndex);
    require_vector(node, 2, node.input(1).dim(0), "box");
    require(param.output_height > 0 && param.output_width > 0,
            "the output's size must be positive");
    node.set_output(
        0, node.input(0).dtype(),
        {node.input(1).dim(0), node.input(0).dim(1), param.output_height, param.output_width});
  }

  bool accept(Node node) {
    const char* usual = node.version() < 16 ? "output_half_pixel" : "half_pixel";
    half_pixel_ = choice("coordinate_transformation_mode",
                         param().coordinate_transformation_mode.value_or(usual),
                         {"output_half_pixel", "half_pixel"}) == 1;
    averages_ = choice("mode", param().mode, {"max", "avg"}) == 1;
    return true;
  }

  template <class T>
  void enqueue(const Call& call) const {
    const Tensor x = call.input(0);
    const OutputTensor y = call.output();
    const std::vector<double> items = call.input(2).to_vector<double>();

    call.parallel_for(y.dim(0), [&](int64_t box, int /*worker*/) {
      const Samples<T> samples = sample_box(x, call.input(1).data<T>() + 4 * box);
      const T* image = image_of<T>(x, items[box]);
      for (int64_t channel = 0; channel < x.dim(1); ++channel) {
        const T* plane = image + channel * x.size(2, 4);
        T* bins = y.data<T>() + (box * x.dim(1) + channel) * y.size(2, 4);
        if (averages_) {
          samples.read(plane, bins);
        } else {
          samples.read(plane, bins, std::numeric_limits<T>::lowest(),
                       [](T a, T b) { return max(a, b); });
        }
      }
    });
  }

 private:
  // One axis of a box: for each bin, the taps of its evenly spaced points.
  using Bins = std::vector<std::vector<AxisTaps>>;

  Bins divide(double low, double high, int64_t bin_count, int64_t size) const {
    constexpr double kMostPoints = 1024;
    const double start = low * param().spatial_scale - (half_pixel_ ? 0.5 : 0);
    const double extent = (high - low) * param().spatial_scale;
    const double bin_size =
        (half_pixel_ ? extent : max(extent, 1.0)) / static_cast<double>(bin_count);
    const double points = param().sampling_ratio > 0 ? static_cast<double>(param().sampling_ratio)
                                                     : std::ceil(static_cast<float>(bin_size));
    require(points <= kMostPoints, "a box is not finite, or its bins are too large to sample");

    Bins bins(bin_count);
    for (int64_t bin = 0; bin < bin_count; ++bin) {
      for (int point = 0; point < points; ++point) {
        const double x = start + (static_cast<double>(bin) + (point + 0.5) / points) * bin_size;
        bins[bin].push_back(taps_at(x, size));
      }
    }
    return bins;
  }

  // Pixels of weight zero stay, since a maximum is taken over the weighted pixels.
  static AxisTaps taps_at(double x, int64_t size) {
    if (size == 0) {
      return {};
    }
    if (!(x >= -1 && x <= static_cast<double>(size))) {
      return {1, {0}, {0}};
    }
    x = std::clamp(x, 0.0, static_cast<double>(size - 1));
    const auto below = static_cast<int64_t>(x);
    const double fraction = x - static_cast<double>(below);
    return {2, {below, min(below + 1, size - 1)}, {1 - fraction, fraction}};
  }

  template <class T>
  Samples<T> sample_box(const Tensor& x, const T* box) const {
    const Bins columns = divide(box[0], box[2], param().output_width, x.dim(3));
    Samples<T> samples(spatial_dims(x));
    for (const auto& row : divide(box[1], box[3], param().output_height, x.dim(2))) {
      for (const auto& column : columns) {
        const double weight = averages_ ? 1 / static_cast<double>(row.size() * column.size()) : 1;
        for (const AxisTaps& down : row) {
          for (const AxisTaps& across : column) {
            samples.add_point(std::array{down, across}.data(), weight);
          }
        }
        samples.end_sample();
      }
    }
    return samples;
  }

  bool half_pixel_ = false;
  bool averages_ = false;
};

REGISTER_PLUGIN(RoiAlign, "", "RoiAlign").versions(10).inputs(3);

struct MaxRoiPoolParam {
  Integers pooled_shape;
  float spatial_scale = 1;

  void fields(Fields& field) {
    field.required("pooled_shape", pooled_shape);
    field("spatial_scale", spatial_scale);
  }
};

class MaxRoiPool : public RealPlugin<MaxRoiPool, MaxRoiPoolParam> {
 public:
  static void infer_output_shapes(ShapeContext& node, const MaxRoiPoolParam& param) {
    const Integers& pooled = param.pooled_shape;
    require_image_and_boxes(node, 5);
    require(pooled.size() == 2 && pooled[0] > 0 && pooled[1] > 0,
            "pooled_shape must be a positive height and width");
    node.set_output(0, node.input(0).dtype(),
                    {node.input(1).dim(0), node.input(0).dim(1), pooled[0], pooled[1]});
  }

  template <class T>
  void enqueue(const Call& call) const {
    const Tensor x = call.input(0);
    const OutputTensor y = call.output();
    const int64_t width = x.dim(3);

    call.parallel_for(y.dim(0), [&](int64_t index, int /*worker*/) {
      const T* box = call.input(1).data<T>() + 5 * index;
      const Bins rows = divide(box[2], box[4], y.dim(2), x.dim(2));
      const Bins columns = divide(box[1], box[3], y.dim(3), width);
      const T* plane = image_of<T>(x, box[0]);
      T* output = y.data<T>() + index * y.size(1, 4);

      for (int64_t channel = 0; channel < x.dim(1); ++channel, plane += x.size(2, 4)) {
        for (const auto& [top, bottom] : rows) {
          for (const auto& [left, right] : columns) {
            T best = top < bottom && left < right ? plane[top * width + left] : 0;
            for (int64_t row = top; row < bottom && left < right; ++row) {
              best = max(
                  best, *std::max_element(plane + row * width + left, plane + row * width + right));
            }
            *output++ = best;
          }
        }
      }
    });
  }

 private:
  using Bins = std::vector<std::pair<int64_t, int64_t>>;

  Bins divide(double low, double high, int64_t count, int64_t size) const {
    const int64_t start = std::llround(tame(static_cast<float>(low) * param().spatial_scale));
    const int64_t end = std::llround(tame(static_cast<float>(high) * param().spatial_scale));
    const float bin_size =
        static_cast<float>(max<int64_t>(end - start + 1, 1)) / static_cast<float>(count);
    const auto inside = [&](float offset) {
      return clamp_size<int64_t>(start + static_cast<int64_t>(offset), 0, size);
    };

    Bins bins;
    for (int64_t bin = 0; bin < count; ++bin) {
      bins.emplace_back(inside(std::floor(static_cast<float>(bin) * bin_size)),
                        inside(std::ceil(static_cast<float>(bin + 1) * bin_size)));
    }
    return bins;
  }
};

REGISTER_PLUGIN(MaxRoiPool, "", "MaxRoiPool").inputs(2);

struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;

  // From two opposite corners, or from a centre and a size.
  static Box read(const float* numbers, bool has_centre) {
    Box box{};
    for (const int axis : {0, 1}) {
      const float a = has_centre ? numbers[axis] - numbers[axis + 2] / 2 : numbers[axis];
      const float b = has_centre ? numbers[axis] + numbers[axis + 2] / 2 : numbers[axis + 2];
      box.low[axis] = min(a, b);
      box.high[axis] = max(a, b);
    }
    return box;
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  bool overlaps(const Box& other, float threshold) const {
    const auto common = [&](int axis) {
      return max(min(high[axis], other.high[axis]) - max(low[axis], other.low[axis]), 0.0F);
    };
    const float shared = common(0) * common(1);
    return shared > 0 && shared / (area() + other.area() - shared) > threshold;
  }
};

struct SuppressionParam {
  bool center_point_box = false;

  void fields(Fields& field) { field("center_point_box", center_point_box); }
};

class NonMaxSuppression : public CPUPlugin<NonMaxSuppression, SuppressionParam> {
 public:
  enum Input { kBoxes, kScores, kMostBoxes, kOverlapThreshold, kScoreThreshold };

  static void infer_output_shapes(ShapeContext& node) {
    common_type(node, TypeClass::kFloat, kBoxes, kMostBoxes);
    require_rank(node, kScores, 3);
    require_shape(node, kBoxes, {node.input(kScores).dim(0), node.input(kScores).dim(2), 4});
    for (const int input : {kMostBoxes, kOverlapThreshold, kScoreThreshold}) {
      require_scalar(node, input);
    }
    node.set_output(0, DataType::kInt64, {node.late_dim(), 3});
  }

  void enqueue(const Call& call) const {
    const int64_t classes = call.input(kScores).dim(1);
    std::vector<Integers> chosen(call.input(kScores).size(0, 2));
    call.parallel_for(std::ssize(chosen), [&](int64_t list, int /*worker*/) {
      chosen[list] = choose(call, list / classes, list);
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

 private:
  template <class T>
  static T setting(const Call& call, int input, T otherwise) {
    return call.has_input(input) ? call.input(input).scalar<T>() : otherwise;
  }

  Integers choose(const Call& call, int64_t item, int64_t list) const {
    const int64_t count = call.input(kScores).dim(2);
    const float* scores = call.input(kScores).data<float>() + list * count;
    const float* boxes = call.input(kBoxes).data<float>() + item * count * 4;
    const auto most = setting<int64_t>(call, kMostBoxes, 0);
    const auto overlap = setting<float>(call, kOverlapThreshold, 0);
    const auto lowest = setting(call, kScoreThreshold, -std::numeric_limits<float>::infinity());

    // A heap, since most boxes are never reached. The negated index puts the first of equals on
    // top.
    std::vector<std::pair<float, int64_t>> waiting;
    for (int64_t index = 0; index < count; ++index) {
      if (scores[index] > lowest) {
        waiting.emplace_back(scores[index], -index);
      }
    }
    std::make_heap(waiting.begin(), waiting.end());

    Integers chosen;
    std::vector<Box> kept;
    for (; !waiting.empty() && std::ssize(chosen) < most; waiting.pop_back()) {
      std::pop_heap(waiting.begin(), waiting.end());
      const int64_t index = -waiting.back().second;
      const Box box = Box::read(boxes + 4 * index, param().center_point_box);
      if (std::none_of(kept.begin(), kept.end(),
                       [&](const Box& other) { return box.overlaps(other, overlap); })) {
        chosen.push_back(index);
        kept.push_back(box);
      }
    }
    return chosen;
  }
};

REGISTER_PLUGIN(NonMaxSuppression, "", "NonMaxSuppression").versions(10).inputs(2, 5);

}  // namespace
}  // namespace mini_infer::cpu_packs
