#include "kernels/cpu/extra/columns.h"

namespace mini_infer::cpu {
namespace {

// Calls visit(position, coordinates) for each place of the window, with one tap's pixel there.
template <typename Visit>
void for_each_position(WindowAxes window, int64_t tap, const Visit& visit) {
  std::vector<int64_t> first(window.size());
  int64_t positions = 1;
  for (size_t axis = window.size(); axis-- > 0;) {
    first[axis] = tap % window[axis].kernel * window[axis].dilation - window[axis].pad_begin;
    tap /= window[axis].kernel;
    positions *= window[axis].output;
  }

  std::vector<int64_t> coordinates = first;
  for (int64_t position = 0; position < positions; ++position) {
    visit(position, coordinates);
    for (size_t axis = window.size(); axis-- > 0;) {
      coordinates[axis] += window[axis].stride;
      if (coordinates[axis] < first[axis] + window[axis].output * window[axis].stride) {
        break;
      }
      coordinates[axis] = first[axis];
    }
  }
}

int64_t window_product(WindowAxes window, int64_t WindowAxis::* size) {
  int64_t product = 1;
  for (const WindowAxis& axis : window) {
    product *= axis.*size;
  }
  return product;
}

}  // namespace

template <typename T>
void write_columns(WindowAxes window, const Images<const T>& input,
                   const Deformation<T>& deformation, int64_t item, T* columns,
                   const Parallel& parallel) {
  const int64_t taps = window_product(window, &WindowAxis::kernel);
  const int64_t positions = window_product(window, &WindowAxis::output);
  const int64_t channels = input.channels / deformation.groups;
  const size_t axes = window.size();

  parallel.for_each(deformation.groups * taps, [&](int64_t task, int32_t /*worker*/) {
    const int64_t group = task / taps;
    const int64_t tap = task % taps;
    const int64_t slot = item * deformation.groups * taps + task;

    Samples<T> samples(input.dims);
    std::vector<AxisTaps> point(axes);
    for_each_position(window, tap, [&](int64_t position, const std::vector<int64_t>& coordinates) {
      for (size_t axis = 0; axis < axes; ++axis) {
        const double offset = deformation.offsets != nullptr
                                  ? deformation.offsets[(slot * axes + axis) * positions + position]
                                  : 0;
        point[axis] =
            linear_taps(static_cast<double>(coordinates[axis]) + offset, input.dims[axis]);
      }
      const T* mask = deformation.mask;
      samples.add_point(point.data(), mask != nullptr ? mask[slot * positions + position] : 1);
      samples.end_sample();
    });

    for (int64_t channel = group * channels; channel < (group + 1) * channels; ++channel) {
      samples.read(input.plane(item, channel), columns + (channel * taps + tap) * positions);
    }
  });
}

template <typename T>
void add_columns(WindowAxes window, int64_t planes, const T* columns, T* images,
                 const Parallel& parallel) {
  const int64_t taps = window_product(window, &WindowAxis::kernel);
  const int64_t pixels = window_product(window, &WindowAxis::input);

  std::vector<int64_t> targets;
  for (int64_t tap = 0; tap < taps; ++tap) {
    for_each_position(
        window, tap, [&](int64_t /*position*/, const std::vector<int64_t>& coordinates) {
          int64_t pixel = 0;
          for (size_t axis = 0; axis < window.size() && pixel >= 0; ++axis) {
            const bool is_inside = 0 <= coordinates[axis] && coordinates[axis] < window[axis].input;
            pixel = is_inside ? pixel * window[axis].input + coordinates[axis] : -1;
          }
          targets.push_back(pixel);
        });
  }

  parallel.for_each(planes, [&](int64_t plane, int32_t /*worker*/) {
    const T* column = columns + plane * targets.size();
    T* image = images + plane * pixels;
    for (size_t i = 0; i < targets.size(); ++i) {
      if (targets[i] >= 0) {
        image[targets[i]] += column[i];
      }
    }
  });
}

template <typename T>
void fill_with_bias(const T* bias, const Images<T>& images) {
  for (int64_t item = 0; item < images.batch; ++item) {
    for (int64_t channel = 0; channel < images.channels; ++channel) {
      std::fill_n(images.plane(item, channel), images.pixels(),
                  bias != nullptr ? bias[channel] : 0);
    }
  }
}

template void write_columns(WindowAxes, const Images<const float>&, const Deformation<float>&,
                            int64_t, float*, const Parallel&);
template void write_columns(WindowAxes, const Images<const double>&, const Deformation<double>&,
                            int64_t, double*, const Parallel&);
template void add_columns(WindowAxes, int64_t, const float*, float*, const Parallel&);
template void add_columns(WindowAxes, int64_t, const double*, double*, const Parallel&);
template void fill_with_bias(const float*, const Images<float>&);
template void fill_with_bias(const double*, const Images<double>&);

}  // namespace mini_infer::cpu
