// Reading an image between its pixels. The pixels and weights are found once, for all channels.
#pragma once

#include <cmath>

#include "plugin_packs/cpu_extra/rules.h"

namespace mini_infer::cpu_packs {

// The pixels along one axis that a point takes its value from.
struct AxisTaps {
  static constexpr int kMost = 4;

  int count = 0;
  std::array<int64_t, kMost> indices;
  std::array<double, kMost> weights;

  // Pixels outside the image count as zero.
  void add(int64_t index, double weight, int64_t size) {
    if (0 <= index && index < size && weight != 0) {
      indices[count] = index;
      weights[count++] = weight;
    }
  }
};

// A coordinate is data. This one can safely become an integer, and a NaN is far outside.
inline double tame(double coordinate) {
  constexpr double kFar = 1e15;
  return coordinate > -kFar ? min(coordinate, kFar) : -kFar;
}

inline int64_t round_down(double coordinate) {
  const auto truncated = static_cast<int64_t>(coordinate);
  return truncated - (static_cast<double>(truncated) > coordinate ? 1 : 0);
}

inline AxisTaps linear_taps(double coordinate, int64_t size) {
  coordinate = tame(coordinate);
  const int64_t below = round_down(coordinate);
  const double fraction = coordinate - static_cast<double>(below);
  AxisTaps taps;
  taps.add(below, 1 - fraction, size);
  taps.add(below + 1, fraction, size);
  return taps;
}

template <class T>
class Samples {
 public:
  // `dims` are the image's spatial ones.
  explicit Samples(Span<int64_t> dims) : dims_(dims) {}

  // Adds a point to the current sample. It has an entry for each axis.
  void add_point(const AxisTaps* axes, double weight = 1, size_t axis = 0, int64_t offset = 0) {
    for (int tap = 0; tap < axes[axis].count; ++tap) {
      const int64_t next = offset * dims_[axis] + axes[axis].indices[tap];
      if (axis + 1 == dims_.size()) {
        taps_.push_back({next, static_cast<T>(weight * axes[axis].weights[tap])});
      } else {
        add_point(axes, weight * axes[axis].weights[tap], axis + 1, next);
      }
    }
  }

  void end_sample() { ends_.push_back(taps_.size()); }

  // Writes each sample of one channel: its weighted pixels, folded from `start`.
  template <class Fold = std::plus<T>>
  void read(const T* image, T* output, T start = 0, Fold fold = {}) const {
    size_t tap = 0;
    for (const size_t end : ends_) {
      T result = tap < end ? start : 0;
      for (; tap < end; ++tap) {
        result = fold(result, image[taps_[tap].offset] * taps_[tap].weight);
      }
      *output++ = result;
    }
  }

 private:
  struct Tap {
    int64_t offset;
    T weight;
  };

  Span<int64_t> dims_;
  std::vector<Tap> taps_;
  std::vector<size_t> ends_;
};

inline Span<int64_t> spatial_dims(const Tensor& image) {
  return {image.dims().data() + 2, image.dims().size() - 2};
}

}  // namespace mini_infer::cpu_packs
