// Depthwise convolution, a vector of channels at a time. The weights are packed as [tap][channel].

#include "kernels/cpu/conv/algorithms.h"
#include "kernels/cpu/packing.h"
#include "kernels/cpu/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

// Neighbouring pixels that are computed together, so that they share loads.
constexpr int kRun = 7;
constexpr int64_t kMaxRunLines = 32;

struct InputLine {
  const float* pixels;
  const float* weights;
};

// What all the pixels of an output line share.
struct LineTask {
  WindowAxis width;
  int64_t channels;
  const float* zeros;  // what a pixel in the padding reads
  const float* bias;
  const float* residual;
  Bounds bounds;
  float* output;
};

// Any window, and the channels from `first_channel` on.
void convolve_pixels(const LineTask& task, const OutputLine& line, const ConvOperands& operands,
                     Range pixels, int64_t first_channel) {
  const int64_t channels = task.channels;
  for (int64_t x = pixels.begin; x < pixels.end; ++x) {
    const Range taps = task.width.taps_inside(x);
    for (int64_t channel = first_channel; channel < channels; channel += kLanes) {
      const int64_t count = channels - channel;
      Vector sum = task.bias != nullptr ? load_up_to(task.bias + channel, count) : splat(0);
      line.for_each_input_line([&](int64_t first_pixel, int64_t first_tap) HWY_ATTR {
        for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
          const int64_t pixel = first_pixel + task.width.position(x, tap);
          const float* weight = operands.packed_weights + (first_tap + tap) * channels + channel;
          sum = hn::MulAdd(load_up_to(operands.input + pixel * channels + channel, count),
                           load_up_to(weight, count), sum);
        }
      });

      const int64_t offset = x * channels + channel;
      if (task.residual != nullptr) {
        sum = hn::Add(sum, load_up_to(task.residual + offset, count));
      }
      store_up_to(clip(sum, task.bounds.low, task.bounds.high), task.output + offset, count);
    }
  }
}

// Up to kRun pixels from `x` on, for all the whole vectors of channels. Each input is loaded once
// for each line, and goes to every sum that needs it. For that the pixels are a dilation apart.
template <int kKernel, int kStride>
void convolve_run(const LineTask& shared, std::span<const InputLine> lines, int64_t x,
                  int64_t count) {
  constexpr int kColumns = (kRun - 1) * kStride + kKernel;
  const LineTask task = shared;  // which the stores cannot change
  const int64_t channels = task.channels;
  const int64_t spacing = task.width.dilation;

  // With a pointer for each input pixel, the padding needs no test in the loop.
  const float* pixels[kMaxRunLines][kColumns];
  const int64_t left = task.width.position(x, 0);
  const bool all_inside = left >= 0 && left + (kColumns - 1) * spacing < task.width.input;
  for (size_t line = 0; line < lines.size(); ++line) {
    HWY_UNROLL(32)
    for (int column = 0; column < kColumns; ++column) {
      const int64_t position = left + column * spacing;
      const bool inside = all_inside || (position >= 0 && position < task.width.input);
      pixels[line][column] = inside ? lines[line].pixels + position * channels : task.zeros;
    }
  }

  for (int64_t channel = 0; channel + kLanes <= channels; channel += kLanes) {
    Vector sums[kRun];
    const Vector bias = task.bias != nullptr ? load(task.bias + channel) : splat(0);
    HWY_UNROLL(7)
    for (int i = 0; i < kRun; ++i) {
      sums[i] = bias;
    }

    for (size_t line = 0; line < lines.size(); ++line) {
      Vector weights[kKernel];
      const float* weight = lines[line].weights + channel;
      HWY_UNROLL(7)
      for (int tap = 0; tap < kKernel; ++tap, advance(weight, channels)) {
        weights[tap] = load(weight);
      }
      HWY_UNROLL(32)
      for (int column = 0; column < kColumns; ++column) {
        const Vector value = load(pixels[line][column] + channel);
        HWY_UNROLL(7)
        for (int i = 0; i < kRun; ++i) {
          const int tap = column - i * kStride;
          if (tap >= 0 && tap < kKernel) {
            add_product(sums[i], value, weights[tap]);
          }
        }
      }
    }

    const int64_t offset = x * channels + channel;
    const int64_t step = spacing * channels;
    if (task.residual != nullptr) {
      HWY_UNROLL(7)
      for (int i = 0; i < kRun; ++i) {
        sums[i] = i < count ? hn::Add(sums[i], load(task.residual + offset + i * step)) : sums[i];
      }
    }
    float* output = task.output + offset;
    HWY_UNROLL(7)
    for (int i = 0; i < kRun; ++i, advance(output, step)) {
      if (HWY_UNLIKELY(i >= count)) {
        break;
      }
      store(clip(sums[i], task.bounds.low, task.bounds.high), output);
    }
  }
}

using RunFunction = void (*)(const LineTask&, std::span<const InputLine>, int64_t, int64_t);

RunFunction run_function(const Window& window) {
  const WindowAxis& width = window.width;
  if (width.stride > 2 || window.taps() > kMaxRunLines * width.kernel) {
    return nullptr;
  }
  switch (width.kernel) {
    case 3:
      return width.stride == 1 ? convolve_run<3, 1> : convolve_run<3, 2>;
    case 5:
      return width.stride == 1 ? convolve_run<5, 1> : convolve_run<5, 2>;
    case 7:
      return width.stride == 1 ? convolve_run<7, 1> : nullptr;
    default:
      return nullptr;
  }
}

}  // namespace

void convolve_depthwise_line(const ConvShape& shape, const ConvOperands& operands,
                             const float* zeros, int64_t index, Range pixels) {
  const int64_t channels = shape.input_channels;
  const int64_t start = index * shape.window.width.output * channels;
  const Epilogue& epilogue = operands.epilogue;
  const SplitActivation activation(epilogue.activation);
  const OutputLine line(shape.window, index);
  const LineTask task{
      .width = shape.window.width,
      .channels = channels,
      .zeros = zeros,
      .bias = epilogue.bias,
      .residual = epilogue.residual != nullptr ? epilogue.residual + start : nullptr,
      .bounds = activation.bounds,
      .output = operands.output + start};

  int64_t channels_done = 0;
  if (const RunFunction run = run_function(shape.window)) {
    InputLine lines[kMaxRunLines];
    InputLine* end = lines;
    line.for_each_input_line([&](int64_t pixel, int64_t tap) HWY_ATTR {
      *end++ = {operands.input + pixel * channels, operands.packed_weights + tap * channels};
    });
    const int64_t spacing = task.width.dilation;
    for (int64_t phase = 0; phase < std::min(spacing, pixels.size()); ++phase) {
      int64_t x = pixels.begin + phase;
      for (int64_t left = divide_up(pixels.end - x, spacing); left > 0; left -= kRun) {
        run(task, {lines, end}, x, left);
        x += kRun * spacing;
      }
    }
    channels_done = channels / kLanes * kLanes;
  }
  if (channels_done < channels) {
    convolve_pixels(task, line, operands, pixels, channels_done);
  }
  activation.finish(task.output + pixels.begin * channels, 1, pixels.size() * channels, 0);
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {
namespace {

constexpr int64_t kMinTaskWork = 32 * 1024;
// Long lines are cut, so that a one-dimensional signal is shared among threads too.
constexpr int64_t kMaxTaskPixels = 224;

class DepthwiseConvolution final : public Convolution {
 public:
  explicit DepthwiseConvolution(const ConvShape& shape)
      : shape_(shape), zeros_(shape.input_channels) {}

  int64_t packed_size() const override { return shape_.window.taps() * shape_.groups; }

  void pack(const float* weights, float* packed, const Parallel& /*parallel*/) const override {
    const int64_t taps = shape_.window.taps();
    transpose(weights, shape_.groups, taps, taps, packed, shape_.groups);
  }

  int64_t workspace_size() const override { return 0; }

  void run(const ConvOperands& operands, const Parallel& parallel) const override {
    convolve_depthwise(shape_, operands, zeros_.data(), parallel);
  }

 private:
  ConvShape shape_;
  std::vector<float> zeros_;
};

}  // namespace

void convolve_depthwise(const ConvShape& shape, const ConvOperands& operands, const float* zeros,
                        const Parallel& parallel) {
  const auto convolve_line = MINI_INFER_DISPATCH(convolve_depthwise_line);
  const int64_t width = shape.window.width.output;
  const int64_t parts = divide_up(width, kMaxTaskPixels);
  const int64_t lines = shape.batch * shape.window.output_lines();
  const int64_t work = std::min(width, kMaxTaskPixels) * shape.window.taps() * shape.groups;

  parallel.for_ranges(lines * parts, kMinTaskWork / (work + 1), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      convolve_line(shape, operands, zeros, i / parts, part_of(width, parts, i % parts));
    }
  });
}

std::unique_ptr<Convolution> make_depthwise_convolution(const ConvShape& shape) {
  return std::make_unique<DepthwiseConvolution>(shape);
}

}  // namespace mini_infer::cpu
#endif
