#include "kernels/cpu/extra/regions.h"

#include <atomic>
#include <cmath>
#include <limits>
#include <optional>

#include "kernels/cpu/sizes.h"

namespace mini_infer::cpu {
namespace {

// Pixels of weight zero stay, since a maximum is taken over the weighted pixels.
AxisTaps box_taps(double x, int64_t size) {
  if (size == 0) {
    return {};
  }
  if (!(x >= -1 && x <= static_cast<double>(size))) {
    return {1, {0}, {0}};
  }
  x = std::clamp(x, 0.0, static_cast<double>(size - 1));
  const auto below = static_cast<int64_t>(x);
  const double fraction = x - static_cast<double>(below);
  return {2, {below, std::min(below + 1, size - 1)}, {1 - fraction, fraction}};
}

// Unlike std::max, it passes on a NaN in either place.
template <typename T>
T larger(T a, T b) {
  return b > a || std::isnan(b) ? b : a;
}

// One axis of a box: for each bin, the taps of its evenly spaced points.
using SampledBins = std::vector<std::vector<AxisTaps>>;

std::optional<SampledBins> sampled_bins(const RoiAlignment& alignment, double low, double high,
                                        int64_t bin_count, int64_t size) {
  constexpr double kMostPoints = 1024;
  const double start = low * alignment.spatial_scale - (alignment.half_pixel ? 0.5 : 0);
  const double extent = (high - low) * alignment.spatial_scale;
  const double bin_size =
      (alignment.half_pixel ? extent : std::max(extent, 1.0)) / static_cast<double>(bin_count);
  const double points = alignment.sampling_ratio > 0 ? static_cast<double>(alignment.sampling_ratio)
                                                     : std::ceil(static_cast<float>(bin_size));
  if (!(points <= kMostPoints)) {
    return std::nullopt;
  }

  SampledBins bins(bin_count);
  for (int64_t bin = 0; bin < bin_count; ++bin) {
    for (int point = 0; point < points; ++point) {
      const double x = start + (static_cast<double>(bin) + (point + 0.5) / points) * bin_size;
      bins[bin].push_back(box_taps(x, size));
    }
  }
  return bins;
}

template <typename T>
Samples<T> sample_box(Sizes image, const SampledBins& rows, const SampledBins& columns,
                      bool averages) {
  Samples<T> samples(image);
  for (const auto& row : rows) {
    for (const auto& column : columns) {
      const double weight = averages ? 1 / static_cast<double>(row.size() * column.size()) : 1;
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

// One axis of a box: the whole pixels of each bin.
std::vector<Range> pixel_bins(float low, float high, int64_t count, int64_t size) {
  const int64_t start = std::llround(tame(low));
  const int64_t end = std::llround(tame(high));
  const float bin_size =
      static_cast<float>(std::max<int64_t>(end - start + 1, 1)) / static_cast<float>(count);
  const auto inside = [&](float offset) {
    return std::clamp<int64_t>(start + static_cast<int64_t>(offset), 0, size);
  };

  std::vector<Range> bins(count);
  for (int64_t bin = 0; bin < count; ++bin) {
    bins[bin] = {inside(std::floor(static_cast<float>(bin) * bin_size)),
                 inside(std::ceil(static_cast<float>(bin + 1) * bin_size))};
  }
  return bins;
}

template <typename T>
T largest_in_bin(const T* plane, int64_t width, Range rows, Range columns) {
  if (rows.size() <= 0 || columns.size() <= 0) {
    return 0;
  }
  T best = plane[rows.begin * width + columns.begin];
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      best = larger(best, plane[row * width + column]);
    }
  }
  return best;
}

}  // namespace

template <typename T>
bool roi_align(const RoiAlignment& alignment, const Images<const T>& input, const T* boxes,
               const int64_t* items, const Images<T>& output, const Parallel& parallel) {
  std::atomic<bool> all_fit = true;
  parallel.for_each(output.batch, [&](int64_t index, int32_t /*worker*/) {
    const T* box = boxes + 4 * index;
    const auto rows = sampled_bins(alignment, box[1], box[3], output.dims[0], input.dims[0]);
    const auto columns = sampled_bins(alignment, box[0], box[2], output.dims[1], input.dims[1]);
    if (!rows || !columns) {
      all_fit = false;
      return;
    }

    const Samples<T> samples = sample_box<T>(input.dims, *rows, *columns, alignment.averages);
    for (int64_t channel = 0; channel < input.channels; ++channel) {
      const T* plane = input.plane(items[index], channel);
      if (alignment.averages) {
        samples.read(plane, output.plane(index, channel));
      } else {
        samples.read(plane, output.plane(index, channel), std::numeric_limits<T>::lowest(),
                     [](T a, T b) { return larger(a, b); });
      }
    }
  });
  return all_fit;
}

template <typename T>
void max_roi_pool(float spatial_scale, const Images<const T>& input, const T* boxes,
                  const Images<T>& output, const Parallel& parallel) {
  parallel.for_each(output.batch, [&](int64_t index, int32_t /*worker*/) {
    const T* box = boxes + 5 * index;
    const auto scaled = [&](int number) { return static_cast<float>(box[number]) * spatial_scale; };
    const std::vector<Range> rows = pixel_bins(scaled(2), scaled(4), output.dims[0], input.dims[0]);
    const std::vector<Range> columns =
        pixel_bins(scaled(1), scaled(3), output.dims[1], input.dims[1]);

    T* result = output.plane(index, 0);
    for (int64_t channel = 0; channel < input.channels; ++channel) {
      const T* plane = input.plane(static_cast<int64_t>(box[0]), channel);
      for (const Range down : rows) {
        for (const Range across : columns) {
          *result++ = largest_in_bin(plane, input.dims[1], down, across);
        }
      }
    }
  });
}

template bool roi_align(const RoiAlignment&, const Images<const float>&, const float*,
                        const int64_t*, const Images<float>&, const Parallel&);
template bool roi_align(const RoiAlignment&, const Images<const double>&, const double*,
                        const int64_t*, const Images<double>&, const Parallel&);
template void max_roi_pool(float, const Images<const float>&, const float*, const Images<float>&,
                           const Parallel&);
template void max_roi_pool(float, const Images<const double>&, const double*, const Images<double>&,
                           const Parallel&);

}  // namespace mini_infer::cpu
