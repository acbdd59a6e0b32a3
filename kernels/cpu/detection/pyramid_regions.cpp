#include "kernels/cpu/detection/pyramid_regions.h"

#include <atomic>
#include <cmath>

#include "kernels/cpu/detection/best_boxes.h"

namespace mini_infer::cpu {
namespace {

size_t level_of(const PyramidAlignment& pyramid, const float* box) {
  const float side = std::sqrt((box[2] - box[0]) * (box[3] - box[1]));
  const float level = std::floor(std::log2(side / pyramid.finest_side + 1e-6F));
  const auto coarsest = static_cast<float>(pyramid.levels.size() - 1);
  return level > 0 ? static_cast<size_t>(std::min(level, coarsest)) : 0;
}

// mmdeploy counts both ends of a side as pixels. A box that is inside out becomes empty.
Corners stretched(const float* box, float factor) {
  Corners result = {box[0], box[1], box[2], box[3]};
  for (const int axis : {0, 1}) {
    if (factor > 0 && factor != 1) {
      const float centre = (box[axis] + box[axis + 2]) / 2;
      const float half = ((box[axis + 2] - box[axis] + 1) * factor - 1) / 2;
      result[axis] = centre - half;
      result[axis + 2] = centre + half;
    }
    result[axis + 2] = std::max(result[axis + 2], result[axis]);
  }
  return result;
}

// Each point is a bin of a finer grid, and then the largest in each bin is taken.
bool align_by_maximum(RoiAlignment alignment, const Images<const float>& map, const Corners& box,
                      int64_t item, const Images<float>& output) {
  constexpr float kMostPoints = 1 << 24;

  std::array<float, 2> counts{};
  for (const int axis : {0, 1}) {
    const float side = (box[3 - axis] - box[1 - axis]) * alignment.spatial_scale;
    const float bin = (alignment.half_pixel ? side : std::max(side, 1.0F)) / output.dims[axis];
    counts[axis] =
        alignment.sampling_ratio > 0 ? alignment.sampling_ratio : std::max(std::ceil(bin), 1.0F);
  }
  if (!(counts[0] * counts[1] * output.pixels() <= kMostPoints)) {
    return false;
  }

  const auto rows = static_cast<int64_t>(counts[0]);
  const auto columns = static_cast<int64_t>(counts[1]);
  const std::array dims = {output.dims[0] * rows, output.dims[1] * columns};
  alignment.averages = true;
  alignment.sampling_ratio = 1;

  // As many channels at a time as keep the points small.
  const int64_t batch = std::clamp<int64_t>(kMostPoints / element_count(dims), 1, map.channels);
  std::vector<float> points(batch * element_count(dims));
  std::fill_n(output.data, map.channels * output.pixels(), -INFINITY);

  for (int64_t first = 0; first < map.channels; first += batch) {
    const int64_t channels = std::min(batch, map.channels - first);
    const Images<const float> part{map.plane(item, first), 1, channels, map.dims};
    const int64_t only_item = 0;
    if (!roi_align(alignment, part, box.data(), &only_item, {points.data(), 1, channels, dims},
                   {})) {
      return false;
    }

    for (int64_t row = 0; row < channels * dims[0]; ++row) {
      float* bins = output.plane(0, first) + row / rows * output.dims[1];
      for (int64_t column = 0; column < dims[1]; ++column) {
        const float point = points[row * dims[1] + column];
        float& best = bins[column / columns];
        best = point > best || std::isnan(point) ? point : best;
      }
    }
  }
  return true;
}

}  // namespace

bool align_in_pyramid(const PyramidAlignment& pyramid, const float* boxes,
                      const Images<float>& output, const Parallel& parallel) {
  std::atomic<bool> all_fit = true;
  parallel.for_each(output.batch, [&](int64_t index, int32_t /*worker*/) {
    const float* given = boxes + 5 * index + 1;
    const auto item = static_cast<int64_t>(boxes[5 * index]);
    const auto& [map, spatial_scale] = pyramid.levels[level_of(pyramid, given)];
    const Corners box = stretched(given, pyramid.box_factor);

    RoiAlignment alignment = pyramid.alignment;
    alignment.spatial_scale = spatial_scale;
    const Images<float> result{output.plane(index, 0), 1, output.channels, output.dims};
    if (!(alignment.averages ? roi_align(alignment, map, box.data(), &item, result, {})
                             : align_by_maximum(alignment, map, box, item, result))) {
      all_fit = false;
    }
  });
  return all_fit;
}

}  // namespace mini_infer::cpu
