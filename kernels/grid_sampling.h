// How an image is read at the points of a grid, on any device.
#pragma once

namespace mini_infer {

struct GridSampling {
  enum class Mode { kNearest, kLinear, kCubic };
  enum class Padding { kZeros, kBorder, kReflection };

  Mode mode = Mode::kLinear;
  Padding padding = Padding::kZeros;
  bool align_corners = false;
};

}  // namespace mini_infer
