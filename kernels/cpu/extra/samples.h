#pragma once

// Reading an image between its pixels. The pixels and weights are found once, for all channels.

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace mini_infer::cpu {

using Sizes = std::span<const int64_t>;

inline int64_t element_count(Sizes dims) {
  int64_t count = 1;
  for (const int64_t size : dims) {
    count *= size;
  }
  return count;
}

// A batch of images, as [item][channel][pixel].
template <typename T>
struct Images {
  T* data = nullptr;
  int64_t batch = 0;
  int64_t channels = 0;
  Sizes dims;  // the spatial ones

  int64_t pixels() const { return element_count(dims); }
  T* plane(int64_t item, int64_t channel) const {
    return data + (item * channels + channel) * pixels();
  }
};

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
  return coordinate > -kFar ? std::min(coordinate, kFar) : -kFar;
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

template <typename T>
class Samples {
 public:
  // `dims` are the image's spatial ones.
  explicit Samples(Sizes dims) : dims_(dims) {}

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
  template <typename Fold = std::plus<T>>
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

  Sizes dims_;
  std::vector<Tap> taps_;
  std::vector<size_t> ends_;
};

}  // namespace mini_infer::cpu
