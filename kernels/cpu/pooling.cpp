#include "kernels/cpu/pooling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pooling.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

// Long sums are made of short ones, so that their rounding error does not grow with the image.
constexpr int64_t kTapsPerPartialSum = 128;

struct Maximum {
  static constexpr float kIdentity = -std::numeric_limits<float>::infinity();

  static HWY_INLINE Vector combine(Vector best, Vector value) {
    return hn::IfThenElse(hn::IsNaN(value), value, at_least(best, value));
  }
};

struct Sum {
  static constexpr float kIdentity = 0;

  static HWY_INLINE Vector combine(Vector sum, Vector value) { return hn::Add(sum, value); }
};

// One output pixel.
struct PoolWindow {
  const OutputLine& line;
  int64_t first_offset;  // of the first tap inside, from the start of an input line
  int64_t tap_stride;
  int64_t taps;
  int64_t pixel_stride;
  float divisor;
};

// kVectors whole vectors of channels, or one vector of `count` channels.
template <typename Reduction, int kVectors>
HWY_INLINE void pool_vectors(const PoolWindow& window, const float* input, int64_t count,
                             float* output) {
  const int64_t lanes = kVectors == 1 ? count : kLanes;
  Vector results[kVectors];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    results[v] = splat(Reduction::kIdentity);
  }

  window.line.for_each_input_line([&](int64_t first_pixel, int64_t /*first_tap*/) HWY_ATTR {
    const float* pixel = input + first_pixel * window.pixel_stride + window.first_offset;
    for (int64_t left = window.taps; left > 0; left -= kTapsPerPartialSum) {
      Vector partial[kVectors];
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        partial[v] = load_up_to(pixel + v * kLanes, lanes);
      }
      pixel += window.tap_stride;
      for (int64_t i = std::min(left, kTapsPerPartialSum); i > 1; --i, pixel += window.tap_stride) {
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) {
          partial[v] = Reduction::combine(partial[v], load_up_to(pixel + v * kLanes, lanes));
        }
      }
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        results[v] = Reduction::combine(results[v], partial[v]);
      }
    }
  });

  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    if constexpr (std::is_same_v<Reduction, Sum>) {
      results[v] = hn::Div(results[v], splat(window.divisor));
    }
    store_up_to(results[v], output + v * kLanes, lanes);
  }
}

template <typename Reduction>
HWY_FLATTEN void pool_line(const PoolShape& shape, const float* input, float* output, int64_t index,
                           Range pixels, Range channels) {
  const WindowAxis& width = shape.window.width;
  const OutputLine line(shape.window, index);

  // With one channel, neighbouring windows that meet no padding take the place of channels.
  const Range alike =
      shape.channels == 1 && width.stride == 1 ? width.outputs_without_padding() : Range();

  for (int64_t x = pixels.begin; x < pixels.end;) {
    const int64_t count =
        x >= alike.begin && x < alike.end ? std::min(alike.end, pixels.end) - x : 1;
    const Range lanes = count > 1 ? Range{0, count} : channels;
    const Range taps = width.taps_inside(x);
    const PoolWindow window{
        .line = line,
        .first_offset = width.position(x, taps.begin) * shape.channels,
        .tap_stride = width.dilation * shape.channels,
        .taps = taps.size(),
        .pixel_stride = shape.channels,
        .divisor = std::is_same_v<Reduction, Sum> ? static_cast<float>(shape.divisor(line, x)) : 1};
    float* pixel = output + (index * width.output + x) * shape.channels;

    int64_t lane = lanes.begin;
    for (; lane + 4 * kLanes <= lanes.end; lane += 4 * kLanes) {
      pool_vectors<Reduction, 4>(window, input + lane, kLanes, pixel + lane);
    }
    for (; lane < lanes.end; lane += kLanes) {
      pool_vectors<Reduction, 1>(window, input + lane, lanes.end - lane, pixel + lane);
    }
    x += count;
  }
}

}  // namespace

void pool_part_of_line(const PoolShape& shape, const float* input, float* output, int64_t line,
                       Range pixels, Range channels) {
  const auto pool = shape.kind == PoolKind::kMax ? pool_line<Maximum> : pool_line<Sum>;
  pool(shape, input, output, line, pixels, channels);
}

float average_of_plane(const float* plane, int64_t pixels) {
  Vector sum = splat(0);
  for (int64_t first = 0; first < pixels; first += kTapsPerPartialSum * kLanes) {
    const int64_t end = std::min(first + kTapsPerPartialSum * kLanes, pixels);
    Vector partial = splat(0);
    for (int64_t i = first; i < end; i += kLanes) {
      partial = hn::Add(partial, load_up_to(plane + i, end - i));
    }
    sum = hn::Add(sum, partial);
  }
  return sum_of_lanes(sum) / static_cast<float>(pixels);
}

// Flipping their top bits puts signed bytes in the order of unsigned ones.
void max_pool_line_of_bytes(const PoolShape& shape, const uint8_t* input, uint8_t flip,
                            uint8_t* output, int64_t index) {
  const hn::Repartition<uint8_t, Floats> bytes;
  const WindowAxis& width = shape.window.width;
  const int64_t channels = shape.channels;
  const OutputLine line(shape.window, index);
  output += index * width.output * channels;

  for (int64_t x = 0; x < width.output; ++x, output += channels) {
    const Range taps = width.taps_inside(x);
    for (int64_t channel = 0; channel < channels; channel += hn::Lanes(bytes)) {
      const int64_t count = channels - channel;
      auto best = hn::Zero(bytes);
      line.for_each_input_line([&](int64_t first_pixel, int64_t /*first_tap*/) HWY_ATTR {
        for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
          const uint8_t* from = input + (first_pixel + width.position(x, tap)) * channels + channel;
          best = hn::Max(best, hn::Xor(load_lanes(bytes, from, count), hn::Set(bytes, flip)));
        }
      });
      store_lanes(hn::Xor(best, hn::Set(bytes, flip)), bytes, output + channel, count);
    }
  }
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {
namespace {

constexpr int64_t kFloatsPerTask = 16384;

}  // namespace

void pool_channels_last(const PoolShape& shape, const float* input, float* output,
                        const Parallel& parallel) {
  constexpr int64_t kChannelBlock = 64;
  const auto pool = MINI_INFER_DISPATCH(pool_part_of_line);
  const Window& window = shape.window;
  const int64_t pixels = shape.batch * window.output_pixels();

  // A global pooling has too few pixels to share out, but many channels.
  if (pixels < parallel.threads()) {
    const int64_t grain = kFloatsPerTask / (pixels * window.taps() * kChannelBlock + 1);
    const int64_t blocks = divide_up(shape.channels, kChannelBlock);
    parallel.for_ranges(blocks, grain, [&](int64_t begin, int64_t end) {
      const Range channels{begin * kChannelBlock, std::min(end * kChannelBlock, shape.channels)};
      for (int64_t line = 0; line < shape.batch * window.output_lines(); ++line) {
        pool(shape, input, output, line, {0, window.width.output}, channels);
      }
    });
    return;
  }

  const int64_t grain = kFloatsPerTask / (window.taps() * shape.channels + 1);
  parallel.for_ranges(pixels, grain, [&](int64_t begin, int64_t end) {
    for_each_line_part({begin, end}, window.width.output, [&](int64_t line, Range part) {
      pool(shape, input, output, line, part, {0, shape.channels});
    });
  });
}

void average_planes(const float* input, int64_t planes, int64_t pixels, float* output,
                    const Parallel& parallel) {
  const auto average = MINI_INFER_DISPATCH(average_of_plane);
  parallel.for_ranges(planes, kFloatsPerTask / (pixels + 1), [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      output[plane] = average(input + plane * pixels, pixels);
    }
  });
}

void max_pool_bytes_channels_last(const PoolShape& shape, const void* input, bool is_signed,
                                  void* output, const Parallel& parallel) {
  constexpr int64_t kBytesPerTask = 65536;
  const auto pool = MINI_INFER_DISPATCH(max_pool_line_of_bytes);
  const Window& window = shape.window;
  const int64_t grain = kBytesPerTask / (window.width.output * window.taps() * shape.channels + 1);
  parallel.for_ranges(shape.batch * window.output_lines(), grain, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      pool(shape, static_cast<const uint8_t*>(input), is_signed ? 0x80 : 0,
           static_cast<uint8_t*>(output), line);
    }
  });
}

}  // namespace mini_infer::cpu
#endif
