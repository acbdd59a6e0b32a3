#include "kernels/cpu/conv/bottleneck.h"

#include <cstring>
#include <numeric>

#include "kernels/cpu/conv/algorithms.h"
#include "kernels/cpu/gemm.h"

namespace mini_infer::cpu {
namespace {

// A band's wide images share the L2 cache with the weights.
constexpr int64_t kBandFloats = 48 * 1024;

// Each band reads all the weights, so it needs enough pixels to pay for them.
constexpr int64_t kMinBandPixels = 96;

// A part repeats the lines that its windows share with the part before.
constexpr int64_t kMinLinesPerRepeatedLine = 6;

// The input lines under some output lines.
Range lines_under(const WindowAxis& axis, Range lines) {
  const int64_t begin = std::clamp<int64_t>(axis.position(lines.begin, 0), 0, axis.input);
  return {begin, std::clamp(axis.position(lines.end - 1, axis.kernel - 1) + 1, begin, axis.input)};
}

int64_t span_of(const WindowAxis& axis, int64_t lines) {
  return (lines - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
}

}  // namespace

// Goes down some lines of one image.
class Bottleneck::Worker {
 public:
  Worker(const Bottleneck& block, const BottleneckOperands& operands, float* scratch, int64_t image,
         const Parallel& parallel)
      : block_(block),
        shape_(block.shape_),
        height_(shape_.depthwise.window.height),
        operands_(operands),
        expanded_(scratch),
        filtered_(scratch + block.expanded_size()),
        image_(image),
        parallel_(parallel) {}

  void run(Range lines) {
    const int64_t bands = divide_up(lines.size(), block_.band_lines_);
    for (int64_t index = 0; index < bands; ++index) {
      const Range part = part_of(lines.size(), bands, index);
      run_band({lines.begin + part.begin, lines.begin + part.end});
    }
  }

 private:
  void run_band(Range lines) {
    const Range under = lines_under(height_, lines);
    const float* wide =
        shape_.input_channels != 0
            ? expand(under)
            : operands_.input + (image_ * height_.input + under.begin) * block_.input_line_size();

    const int64_t first_line = image_ * height_.output + lines.begin;
    if (shape_.output_channels == 0) {
      filter(wide, under, lines, operands_.output + first_line * block_.output_line_size());
      return;
    }
    filter(wide, under, lines, filtered_);

    const int64_t width = shape_.depthwise.window.width.output;
    const int64_t offset = first_line * width * shape_.output_channels;
    BottleneckLayer projection = operands_.projection;
    if (projection.epilogue.residual != nullptr) {
      projection.epilogue.residual += offset;
    }
    multiply(projection, filtered_, lines.size() * width, shape_.depthwise.groups,
             shape_.output_channels, operands_.output + offset);
  }

  // Keeps the lines that the last band has in common with this one.
  const float* expand(Range lines) {
    const int64_t line_size = block_.input_line_size();
    const int64_t kept = std::max<int64_t>(held_.end - lines.begin, 0);
    if (kept > 0) {
      std::memmove(expanded_, expanded_ + (lines.begin - held_.begin) * line_size,
                   kept * line_size * sizeof(float));
    }
    held_ = lines;

    const int64_t width = shape_.depthwise.window.width.input;
    const int64_t first_pixel = (image_ * height_.input + lines.begin + kept) * width;
    multiply(operands_.expansion, operands_.input + first_pixel * shape_.input_channels,
             (lines.size() - kept) * width, shape_.input_channels, shape_.depthwise.groups,
             expanded_ + kept * line_size);
    return expanded_;
  }

  // The band is an image of its own, with less padding.
  void filter(const float* wide, Range under, Range lines, float* output) const {
    ConvShape band = shape_.depthwise;
    band.batch = 1;
    band.window.height.input = under.size();
    band.window.height.output = lines.size();
    band.window.height.pad_begin = under.begin - height_.position(lines.begin, 0);
    convolve_depthwise(
        band, {wide, operands_.depthwise.packed_weights, output, operands_.depthwise.epilogue},
        block_.zeros_.data(), parallel_);
  }

  void multiply(const BottleneckLayer& layer, const float* input, int64_t pixels, int64_t depth,
                int64_t columns, float* output) const {
    gemm({.a = input,
          .grid = RowGrid::matrix(pixels, depth, depth),
          .packed_b = layer.packed_weights,
          .columns = columns,
          .output = output,
          .output_stride = columns,
          .epilogue = layer.epilogue},
         parallel_);
  }

  const Bottleneck& block_;
  const BottleneckShape& shape_;
  const WindowAxis& height_;
  const BottleneckOperands& operands_;
  float* expanded_;
  float* filtered_;
  int64_t image_;
  Parallel parallel_;
  Range held_;
};

Bottleneck::Bottleneck(const BottleneckShape& shape, int32_t threads)
    : shape_(shape), threads_(threads), zeros_(shape.depthwise.groups) {
  const auto& [depth, height, width] = shape.depthwise.window;
  const int64_t batch = shape.depthwise.batch;
  const int64_t repeated = shape.input_channels != 0 ? span_of(height, 1) - height.stride : 0;

  const int64_t most_parts =
      std::min(height.input / std::max<int64_t>(kMinLinesPerRepeatedLine * repeated, 1),
               height.output * width.output / kMinBandPixels);
  const int64_t even_parts = threads / std::gcd<int64_t>(batch, threads);
  parts_per_image_ = std::clamp<int64_t>(std::min(even_parts, most_parts), 1, height.output);
  is_shared_ = batch * parts_per_image_ < threads;

  const int64_t floats_per_line = height.stride * input_line_size() + output_line_size();
  band_lines_ = std::max(kBandFloats / std::max<int64_t>(floats_per_line, 1),
                         divide_up(kMinBandPixels, width.output));
  band_lines_ = is_shared_ ? height.output : std::min(band_lines_, height.output);
}

int64_t Bottleneck::input_line_size() const {
  return shape_.depthwise.window.width.input * shape_.depthwise.groups;
}

int64_t Bottleneck::output_line_size() const {
  return shape_.depthwise.window.width.output * shape_.depthwise.groups;
}

int64_t Bottleneck::expanded_size() const {
  const WindowAxis& height = shape_.depthwise.window.height;
  const int64_t lines = std::min(span_of(height, band_lines_), height.input);
  return shape_.input_channels != 0 ? round_up(lines * input_line_size(), kFloatsPerCacheLine) : 0;
}

int64_t Bottleneck::scratch_size() const {
  const int64_t filtered = shape_.output_channels != 0 ? band_lines_ * output_line_size() : 0;
  return expanded_size() + round_up(filtered, kFloatsPerCacheLine);
}

void Bottleneck::run(const BottleneckOperands& operands, const Parallel& parallel) const {
  const int64_t lines = shape_.depthwise.window.height.output;
  if (is_shared_) {
    for (int64_t image = 0; image < shape_.depthwise.batch; ++image) {
      Worker(*this, operands, operands.workspace, image, parallel).run({0, lines});
    }
    return;
  }

  parallel.for_each(shape_.depthwise.batch * parts_per_image_, [&](int64_t task, int32_t worker) {
    Worker(*this, operands, operands.workspace + worker * scratch_size(), task / parts_per_image_,
           Parallel())
        .run(part_of(lines, parts_per_image_, task % parts_per_image_));
  });
}

}  // namespace mini_infer::cpu
