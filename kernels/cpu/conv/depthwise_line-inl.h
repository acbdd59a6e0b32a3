// One output line of a depthwise convolution, a vector of channels at a time. It also takes groups
// of a few channels, their members, with each lane summing over those of its own group. The weights
// are floats, as [member][tap][channel].
//
// A format says what the input holds, and what becomes of the sums:
//
//   Element                      the input's type
//   members()                    the channels of a group
//   load(from, count, member)    up to a vector of floats, with that member in its group's lanes
//   first_sum(channel, count)    what a sum starts from
//   store(sum, offset, count)    takes a finished sum
//   may_store_twice()            whether storing a sum again does no harm
#if defined(MINI_INFER_DEPTHWISE_LINE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MINI_INFER_DEPTHWISE_LINE_INL_H
#undef MINI_INFER_DEPTHWISE_LINE_INL_H
#else
#define MINI_INFER_DEPTHWISE_LINE_INL_H
#endif

#include <span>

#include "kernels/cpu/conv/algorithms.h"
#include "kernels/cpu/tiles.h"
#include "kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {

template <typename Format>
struct DepthwiseLine {
  using Element = typename Format::Element;

  // Pixel x of the line is stored at first_output + x * output_stride.
  void convolve(const Window& window, int64_t index, Range pixels) const {
    const OutputLine line(window, index);
    int64_t channels_done = 0;
    if (suits_depthwise_runs(window)) {
      const RunFunction run = run_function(window.width);
      InputLine lines[kMaxRunLines];
      InputLine* end = lines;
      line.for_each_input_line([&](int64_t pixel, int64_t tap) HWY_ATTR {
        *end++ = {input + pixel * channels, weights + tap * channels};
      });
      const int64_t spacing = window.width.dilation;
      for (int64_t phase = 0; phase < std::min(spacing, pixels.size()); ++phase) {
        int64_t x = pixels.begin + phase;
        for (int64_t left = divide_up(pixels.end - x, spacing); left > 0; left -= kRun) {
          run(*this, window, {lines, end}, x, left);
          x += kRun * spacing;
        }
      }
      channels_done = channels_of_runs();
    }
    if (channels_done < channels) {
      convolve_pixels(window, line, pixels, channels_done);
    }
  }

  Format format;
  const Element* input;
  const Element* zeros;  // what a pixel in the padding reads
  const float* weights;
  int64_t channels;
  int64_t first_output;
  int64_t output_stride;

 private:
  // Neighbouring pixels that are computed together, so that they share loads.
  static constexpr int kRun = 7;

  struct InputLine {
    const Element* pixels;
    const float* weights;
  };

  // Runs take whole vectors. If it can, the last one overlaps the one before.
  HWY_INLINE int64_t channels_of_runs() const {
    return channels >= kLanes && format.may_store_twice() ? channels : channels / kLanes * kLanes;
  }

  // Any window, and the channels from `first_channel` on.
  void convolve_pixels(const Window& window, const OutputLine& line, Range pixels,
                       int64_t first_channel) const {
    const WindowAxis& width = window.width;
    const int64_t member_weights = window.taps() * channels;
    for (int64_t x = pixels.begin; x < pixels.end; ++x) {
      const Range taps = width.taps_inside(x);
      for (int64_t channel = first_channel; channel < channels; channel += kLanes) {
        const int64_t count = channels - channel;
        Vector sum = format.first_sum(channel, count);
        line.for_each_input_line([&](int64_t first_pixel, int64_t first_tap) HWY_ATTR {
          for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
            const int64_t pixel = first_pixel + width.position(x, tap);
            const float* weight = weights + (first_tap + tap) * channels + channel;
            for (int member = 0; member < format.members(); ++member) {
              sum = hn::MulAdd(format.load(input + pixel * channels + channel, count, member),
                               load_up_to(weight + member * member_weights, count), sum);
            }
          }
        });
        format.store(sum, first_output + x * output_stride + channel, count);
      }
    }
  }

  // Each input is loaded once, and goes to every sum that needs it.
  template <int kKernel, int kStride, int kColumns>
  HWY_INLINE void add_line(const Element* const (&pixels)[kColumns], const float* line_weights,
                           int64_t channel, int member, Vector (&sums)[kRun]) const {
    Vector taps[kKernel];
    HWY_UNROLL(7)
    for (int tap = 0; tap < kKernel; ++tap, advance(line_weights, channels)) {
      taps[tap] = load(line_weights + channel);
    }

    HWY_UNROLL(32)
    for (int column = 0; column < kColumns; ++column) {
      const Vector value = format.load(pixels[column] + channel, kLanes, member);
      HWY_UNROLL(7)
      for (int i = 0; i < kRun; ++i) {
        const int tap = column - i * kStride;
        if (tap >= 0 && tap < kKernel) {
          add_product(sums[i], value, taps[tap]);
        }
      }
    }
  }

  // Up to kRun pixels from `x` on. They are a dilation apart, so that their windows overlap.
  template <int kKernel, int kStride>
  static void convolve_run(const DepthwiseLine& shared, const Window& window,
                           std::span<const InputLine> lines, int64_t x, int64_t count) {
    constexpr int kColumns = (kRun - 1) * kStride + kKernel;
    const DepthwiseLine task = shared;  // which the stores cannot change
    const int64_t channels = task.channels;
    const int64_t member_weights = window.taps() * channels;
    const WindowAxis& width = window.width;
    const int64_t spacing = width.dilation;

    // With a pointer for each input pixel, the padding needs no test in the loop.
    const Element* pixels[kMaxRunLines][kColumns];
    const int64_t left = width.position(x, 0);
    const uint64_t line_size = width.input * channels;
    for (size_t line = 0; line < lines.size(); ++line) {
      int64_t offset = left * channels;
      HWY_UNROLL(32)
      for (int column = 0; column < kColumns; ++column, advance(offset, spacing * channels)) {
        const bool is_inside = static_cast<uint64_t>(offset) < line_size;
        pixels[line][column] = HWY_LIKELY(is_inside) ? lines[line].pixels + offset : task.zeros;
      }
    }

    const int64_t end = task.channels_of_runs();
    for (int64_t next = 0; next < end; next += kLanes) {
      const int64_t channel = std::min(next, end - kLanes);
      Vector sums[kRun];
      const Vector first_sum = task.format.first_sum(channel, kLanes);
      HWY_UNROLL(7)
      for (int i = 0; i < kRun; ++i) {
        sums[i] = first_sum;
      }

      for (int member = 0; member < task.format.members(); ++member) {
        for (size_t line = 0; line < lines.size(); ++line) {
          task.add_line<kKernel, kStride>(
              pixels[line], lines[line].weights + member * member_weights, channel, member, sums);
        }
      }

      int64_t offset = task.first_output + x * task.output_stride + channel;
      HWY_UNROLL(7)
      for (int i = 0; i < kRun; ++i, advance(offset, spacing * task.output_stride)) {
        if (HWY_LIKELY(i < count)) {
          task.format.store(sums[i], offset, kLanes);
        }
      }
    }
  }

  using RunFunction = decltype(&convolve_run<3, 1>);

  static RunFunction run_function(const WindowAxis& width) {
    switch (width.kernel) {
      case 3:
        return width.stride == 1 ? convolve_run<3, 1> : convolve_run<3, 2>;
      case 5:
        return width.stride == 1 ? convolve_run<5, 1> : convolve_run<5, 2>;
      default:
        return convolve_run<7, 1>;
    }
  }
};

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
