#include "kernels/cpu/extra/grids.h"

#include <cmath>

#include "kernels/cpu/sizes.h"

namespace mini_infer::cpu {
namespace {

// Keys' cubic convolution kernel, with a = -0.75.
double cubic_weight(double distance) {
  constexpr double kA = -0.75;
  if (distance <= 1) {
    return ((kA + 2) * distance - (kA + 3)) * distance * distance + 1;
  }
  return distance < 2 ? ((distance - 5) * distance + 8) * distance * kA - 4 * kA : 0;
}

int64_t padded_index(const GridSampling& sampling, int64_t index, int64_t size) {
  if (sampling.padding == GridSampling::Padding::kZeros || (0 <= index && index < size)) {
    return index;
  }
  if (sampling.padding == GridSampling::Padding::kBorder || size == 1) {
    return std::clamp<int64_t>(index, 0, size - 1);
  }
  // The mirrors lie on the outer pixels' centres or on their edges.
  const int64_t repeated = sampling.align_corners ? 0 : 1;
  const int64_t period = 2 * (size - 1 + repeated);
  const int64_t phase = (index % period + period) % period;
  return phase < size ? phase : period - repeated - phase;
}

// The position is worked out in T, as the grid's author would have, so that ties stay ties.
template <typename T>
AxisTaps grid_taps(const GridSampling& sampling, T coordinate, int64_t size) {
  const auto extent = static_cast<T>(size);
  const double x = tame(sampling.align_corners ? (coordinate + 1) / 2 * (extent - 1)
                                               : ((coordinate + 1) * extent - 1) / 2);
  AxisTaps taps;
  if (sampling.mode == GridSampling::Mode::kNearest) {
    taps.add(padded_index(sampling, std::llrint(x), size), 1, size);
    return taps;
  }

  const int64_t reach = sampling.mode == GridSampling::Mode::kCubic ? 2 : 1;
  const int64_t below = round_down(x);
  for (int64_t index = below + 1 - reach; index <= below + reach; ++index) {
    const double distance = std::abs(static_cast<double>(index) - x);
    taps.add(padded_index(sampling, index, size),
             reach == 2 ? cubic_weight(distance) : 1 - distance, size);
  }
  return taps;
}

double pixel_centre(int64_t index, int64_t size, bool align_corners) {
  const auto twice = static_cast<double>(2 * index);
  return align_corners ? twice / static_cast<double>(std::max<int64_t>(size - 1, 1)) - 1
                       : (twice + 1) / static_cast<double>(size) - 1;
}

}  // namespace

template <typename T>
void grid_sample(const GridSampling& sampling, const Images<const T>& input, const T* grid,
                 const Images<T>& output, const Parallel& parallel) {
  constexpr int64_t kPointsPerTask = 512;
  const Sizes dims = input.dims;
  const int64_t points = output.pixels();
  const int64_t blocks = divide_up(points, kPointsPerTask);

  parallel.for_each(input.batch * blocks, [&](int64_t task, int32_t /*worker*/) {
    const int64_t item = task / blocks;
    const int64_t first = task % blocks * kPointsPerTask;
    const T* coordinates = grid + (item * points + first) * dims.size();

    Samples<T> samples(dims);
    std::vector<AxisTaps> taps(dims.size());
    for (int64_t point = first; point < std::min(first + kPointsPerTask, points); ++point) {
      for (size_t axis = dims.size(); axis-- > 0;) {
        taps[axis] = grid_taps(sampling, *coordinates++, dims[axis]);
      }
      samples.add_point(taps.data());
      samples.end_sample();
    }
    for (int64_t channel = 0; channel < input.channels; ++channel) {
      samples.read(input.plane(item, channel), output.plane(item, channel) + first);
    }
  });
}

template <typename T>
void affine_grid(int64_t batch, Sizes dims, bool align_corners, const T* matrices, T* grid,
                 const Parallel& parallel) {
  const int64_t axes = std::ssize(dims);
  const int64_t width = dims.back();
  const int64_t rows = element_count(dims.first(axes - 1));

  parallel.for_each(batch * rows, [&](int64_t row, int32_t /*worker*/) {
    const T* theta = matrices + row / rows * axes * (axes + 1);
    T* points = grid + row * width * axes;
    for (int64_t output = 0; output < axes; ++output, theta += axes + 1) {
      double rest = theta[axes];
      for (int64_t input = 1, index = row; input < axes; ++input) {
        const int64_t size = dims[axes - 1 - input];
        rest += theta[input] * pixel_centre(index % size, size, align_corners);
        index /= size;
      }
      for (int64_t column = 0; column < width; ++column) {
        points[column * axes + output] =
            static_cast<T>(rest + theta[0] * pixel_centre(column, width, align_corners));
      }
    }
  });
}

template void grid_sample(const GridSampling&, const Images<const float>&, const float*,
                          const Images<float>&, const Parallel&);
template void grid_sample(const GridSampling&, const Images<const double>&, const double*,
                          const Images<double>&, const Parallel&);
template void affine_grid(int64_t, Sizes, bool, const float*, float*, const Parallel&);
template void affine_grid(int64_t, Sizes, bool, const double*, double*, const Parallel&);

}  // namespace mini_infer::cpu
