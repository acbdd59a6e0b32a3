// Resize and Upsample. Each axis is resampled alone: an output element is a weighted sum of a few
// input elements, and resize_taps lists them.
#pragma once

#include <array>
#include <cmath>

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

enum class ResizeMode { kNearest, kLinear, kCubic };
enum class NearestMode { kRoundPreferFloor, kRoundPreferCeil, kFloor, kCeil };
enum class AspectPolicy { kStretch, kNotLarger, kNotSmaller };

enum class CoordinateMode {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kTfCropAndResize,
  kTfHalfPixelForNearest
};

struct ResizeParam {
  std::string mode = "nearest";
  std::string coordinate_transformation_mode = "half_pixel";
  std::string nearest_mode = "round_prefer_floor";
  std::string keep_aspect_ratio_policy = "stretch";
  Integers axes;
  bool antialias = false;
  bool exclude_outside = false;
  float cubic_coeff_a = -0.75F;
  float extrapolation_value = 0;
  std::vector<float> scales;  // Upsample's, before version 9.

  void fields(Fields& field) {
    field("mode", mode);
    field("coordinate_transformation_mode", coordinate_transformation_mode);
    field("nearest_mode", nearest_mode);
    field("keep_aspect_ratio_policy", keep_aspect_ratio_policy);
    field("axes", axes);
    field("antialias", antialias);
    field("exclude_outside", exclude_outside);
    field("cubic_coeff_a", cubic_coeff_a);
    field("extrapolation_value", extrapolation_value);
    field("scales", scales);
  }
};

// A node's fields, and where its inputs are, in whichever version.
struct Resizing {
  static constexpr int kNone = MI_UNBOUNDED;

  Resizing() = default;

  explicit Resizing(Node node)
      : param(node.param<ResizeParam>()),
        is_early(node.version() < 11 || node.is("Upsample")),
        mode(choice<ResizeMode>("mode", param.mode, {"nearest", "linear", "cubic"})),
        coordinates(choice<CoordinateMode>(
            "coordinate_transformation_mode",
            is_early ? "asymmetric" : param.coordinate_transformation_mode,
            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
             "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"})),
        nearest(choice<NearestMode>("nearest_mode", param.nearest_mode,
                                    {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        policy(choice<AspectPolicy>("keep_aspect_ratio_policy", param.keep_aspect_ratio_policy,
                                    {"stretch", "not_larger", "not_smaller"})),
        roi_input(crops() ? given(node, 1) : kNone),
        scales_input(given(node, is_early ? 1 : 2)),
        sizes_input(is_early ? kNone : given(node, 3)) {}

  bool crops() const { return coordinates == CoordinateMode::kTfCropAndResize; }

  ResizeParam param;
  bool is_early = false;
  ResizeMode mode{};
  CoordinateMode coordinates{};
  NearestMode nearest{};
  AspectPolicy policy{};
  int roi_input = kNone;
  int scales_input = kNone;
  int sizes_input = kNone;

 private:
  // Exporters write an empty tensor for an input that they leave out.
  static int given(Node node, int input) {
    return node.input(input) && !product(node.input(input).shape()).is(0) ? input : kNone;
  }
};

// The one scale for all axes under a policy that keeps the aspect ratio.
inline double common_scale(AspectPolicy policy, const Integers& from, const Integers& to) {
  std::vector<double> scales;
  for (size_t i = 0; i < from.size(); ++i) {
    require(from[i] > 0, "an empty axis has no aspect ratio to keep");
    scales.push_back(static_cast<double>(to[i]) / static_cast<double>(from[i]));
  }
  const auto [smallest, largest] = std::minmax_element(scales.begin(), scales.end());
  return policy == AspectPolicy::kNotLarger ? *smallest : *largest;
}

// The simple fraction that was rounded to this scale, such as 1 / 3 for 0.33333334. With the
// rounded number, a coordinate that should be whole falls just short, and another pixel is the
// nearest.
inline double intended_scale(float scale) {
  constexpr double kLargestDenominator = 1 << 16;

  // The convergents of its continued fraction are its best approximations, the simplest first.
  std::array<double, 2> numerators = {0, 1};
  std::array<double, 2> denominators = {1, 0};
  for (double rest = scale; denominators[1] < kLargestDenominator;) {
    const double term = std::floor(rest);
    numerators = {numerators[1], term * numerators[1] + numerators[0]};
    denominators = {denominators[1], term * denominators[1] + denominators[0]};
    if (const double fraction = numerators[1] / denominators[1];
        static_cast<float>(fraction) == scale) {
      return fraction;
    }
    rest = 1 / (rest - term);
  }
  return scale;
}

struct ResizeAxis {
  int64_t input = 1;
  int64_t output = 1;
  double scale = 1;
  double roi_start = 0;
  double roi_end = 1;

  bool changes() const { return input != output || scale != 1 || roi_start != 0 || roi_end != 1; }
};

// An entry for every axis. All inputs but the first must be in host memory.
inline std::vector<ResizeAxis> resize_axes(const Resizing& resizing, const Call& call) {
  const Tensor x = call.input(0);
  const std::vector<int> resized = axes_or_all(resizing.param.axes, x.rank());

  std::vector<double> scales;
  for (const float scale : call.has_input(resizing.scales_input)
                               ? call.input(resizing.scales_input).to_vector<float>()
                               : resizing.param.scales) {
    scales.push_back(intended_scale(scale));
  }
  if (call.has_input(resizing.sizes_input) && resizing.policy != AspectPolicy::kStretch) {
    Integers from;
    for (const int axis : resized) {
      from.push_back(x.dim(axis));
    }
    const Integers to = input_or_field(call, resizing.sizes_input);
    scales.assign(resized.size(), common_scale(resizing.policy, from, to));
  }
  const auto roi = call.has_input(resizing.roi_input)
                       ? call.input(resizing.roi_input).to_vector<double>()
                       : std::vector<double>();

  std::vector<ResizeAxis> axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t to = call.output().dim(axis);
    axes.push_back({x.dim(axis), to, static_cast<double>(to) / static_cast<double>(x.dim(axis))});
  }
  for (size_t i = 0; i < resized.size(); ++i) {
    ResizeAxis& axis = axes[resized[i]];
    axis.scale = scales.empty() ? axis.scale : scales[i];
    if (!roi.empty()) {
      axis.roi_start = roi[i];
      axis.roi_end = roi[resized.size() + i];
    }
  }
  return axes;
}

// Where an output element lies in the input.
inline double source_coordinate(CoordinateMode mode, const ResizeAxis& axis, int64_t index) {
  const auto y = static_cast<double>(index);
  const auto input = static_cast<double>(axis.input);
  const auto output = static_cast<double>(axis.output);
  const double half_pixel = (y + 0.5) / axis.scale - 0.5;
  const double extent = (axis.roi_end - axis.roi_start) * (input - 1);

  switch (mode) {
    case CoordinateMode::kHalfPixel:
      return half_pixel;
    case CoordinateMode::kHalfPixelSymmetric:
      return input / 2 * (1 - output / (axis.scale * input)) + half_pixel;
    case CoordinateMode::kPytorchHalfPixel:
      return axis.output == 1 ? 0 : half_pixel;
    case CoordinateMode::kAlignCorners:
      return axis.output == 1 ? 0 : y * (input - 1) / (output - 1);
    case CoordinateMode::kAsymmetric:
      return y / axis.scale;
    case CoordinateMode::kTfCropAndResize:
      return axis.roi_start * (input - 1) +
             (axis.output == 1 ? extent / 2 : y * extent / (output - 1));
    case CoordinateMode::kTfHalfPixelForNearest:
      return (y + 0.5) / axis.scale;
  }
  return 0;
}

// Keys' cubic convolution kernel.
inline double cubic_weight(double distance, double a) {
  const double x = std::abs(distance);
  if (x <= 1) {
    return ((a + 2) * x - (a + 3)) * x * x + 1;
  }
  return x < 2 ? ((x - 5) * x + 8) * x * a - 4 * a : 0;
}

inline double nearest_coordinate(const Resizing& resizing, const ResizeAxis& axis, double x) {
  // A tie or a whole number must not be lost to the rounding of a scale such as 1 / 3.
  constexpr double kSlack = 1e-9;
  const NearestMode early = axis.scale < 1 ? NearestMode::kCeil : NearestMode::kFloor;

  switch (resizing.is_early ? early : resizing.nearest) {
    case NearestMode::kRoundPreferFloor:
      return std::ceil(x - 0.5 - kSlack);
    case NearestMode::kRoundPreferCeil:
      return std::floor(x + 0.5 + kSlack);
    case NearestMode::kFloor:
      return std::floor(x + kSlack);
    case NearestMode::kCeil:
      return std::ceil(x - kSlack);
  }
  return x;
}

// Output o is the sum of input[indices[o * count + t]] * weights[o * count + t] over t.
struct ResizeTaps {
  int64_t count = 1;
  Integers indices;
  std::vector<double> weights;
  Integers outside;  // The outputs that are the extrapolation value instead.
};

inline ResizeTaps resize_taps(const Resizing& resizing, const ResizeAxis& axis) {
  const auto last = static_cast<double>(axis.input - 1);
  const bool is_cubic = resizing.mode == ResizeMode::kCubic;
  const bool is_nearest = resizing.mode == ResizeMode::kNearest;
  const double squeeze = resizing.param.antialias ? min(axis.scale, 1.0) : 1;
  const auto reach = static_cast<int64_t>(std::ceil((is_cubic ? 2 : 1) / squeeze));

  ResizeTaps taps{.count = is_nearest ? 1 : 2 * reach};
  const auto add = [&](double position, double weight) {
    // Written so that a NaN becomes 0.
    taps.indices.push_back(static_cast<int64_t>(position > 0 ? min(position, last) : 0));
    taps.weights.push_back(weight);
  };

  for (int64_t index = 0; index < axis.output; ++index) {
    const double x = source_coordinate(resizing.coordinates, axis, index);
    if (resizing.crops() && (x < 0 || x > last)) {
      taps.outside.push_back(index);
    }
    if (is_nearest) {
      add(nearest_coordinate(resizing, axis, x), 1);
      continue;
    }

    double total = 0;
    for (int64_t tap = 1 - reach; tap <= reach; ++tap) {
      const double position = std::floor(x) + static_cast<double>(tap);
      const double distance = (position - x) * squeeze;
      const double weight = is_cubic ? cubic_weight(distance, resizing.param.cubic_coeff_a)
                                     : max(1 - std::abs(distance), 0.0);
      const bool is_excluded = resizing.param.exclude_outside && (position < 0 || position > last);
      add(position, is_excluded ? 0 : weight);
      total += taps.weights.back();
    }
    for (auto weight = taps.weights.end() - taps.count; weight != taps.weights.end(); ++weight) {
      *weight /= total != 0 ? total : 1;
    }
  }
  return taps;
}

}  // namespace mini_infer::onnx_ops
