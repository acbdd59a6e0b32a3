#include "kernels/cpu/conv/clipped_windows.h"

#include <functional>
#include <utility>

#include "kernels/cpu/row_grid.h"

namespace mini_infer::cpu {
namespace {

constexpr int64_t kBlockPixels = 16 * kTileRows;
constexpr int64_t kWidestPanel = 64;

// Each tap is a pass over the sums, which fewer channels would not repay.
constexpr int64_t kMinChannels = 32;
constexpr double kMaxShareOfWork = 0.75;

// Fetching a tap's weights again for a box costs about as much as so many more pixels.
constexpr double kPixelsPerFetch = 6;

}  // namespace

std::vector<ClippedWindows::Span> ClippedWindows::spans_of(const WindowAxis& axis) {
  std::vector<Span> spans;
  for (int64_t output = 0; output < axis.output; ++output) {
    const Range taps = axis.taps_inside(output);
    if (spans.empty() || spans.back().taps.begin != taps.begin ||
        spans.back().taps.end != taps.end) {
      spans.push_back({{output, output}, taps});
    }
    ++spans.back().outputs.end;
  }
  return spans;
}

double ClippedWindows::share_of_work(const ConvShape& shape) {
  const Window& window = shape.window;
  double products = shape.batch;
  double fetches = 1;
  for (const WindowAxis& axis : {window.depth, window.height, window.width}) {
    double products_on_axis = 0;
    double fetches_on_axis = 0;
    for (const auto [outputs, taps] : spans_of(axis)) {
      products_on_axis += outputs.size() * taps.size();
      fetches_on_axis += taps.size();
    }
    products *= products_on_axis;
    fetches *= fetches_on_axis;
  }
  const double unclipped = (shape.batch * window.output_pixels() + kPixelsPerFetch) * window.taps();
  return (products + fetches * kPixelsPerFetch) / unclipped;
}

bool ClippedWindows::pay_for(const ConvShape& shape) {
  return !shape.planar_input && shape.input_channels / shape.groups >= kMinChannels &&
         shape.window.taps() > 1 && share_of_work(shape) < kMaxShareOfWork;
}

ClippedWindows::ClippedWindows(const ConvShape& shape)
    : shape_(shape),
      group_inputs_(shape.input_channels / shape.groups),
      group_outputs_(shape.output_channels / shape.groups),
      layout_(shape.window.taps() * group_inputs_, group_outputs_) {
  const std::vector<Span> heights = spans_of(shape.window.height);
  const std::vector<Span> widths = spans_of(shape.window.width);
  for (const Span& z : spans_of(shape.window.depth)) {
    for (const Span& y : heights) {
      for (const Span& x : widths) {
        const int64_t pixels = shape.batch * z.outputs.size() * y.outputs.size() * x.outputs.size();
        const int64_t blocks = divide_up(pixels, kBlockPixels);
        for (int64_t block = 0; block < blocks; ++block) {
          blocks_.push_back({{z, y, x}, part_of(pixels, blocks, block)});
        }
      }
    }
  }
}

// Neighbouring tasks share their weights.
void ClippedWindows::run(const ConvOperands& operands, const Parallel& parallel) const {
  const int64_t blocks = std::ssize(blocks_);
  const int64_t panels = layout_.panels();
  parallel.for_each(shape_.groups * panels * blocks, [&](int64_t task, int32_t /*worker*/) {
    run_block(operands, blocks_[task % blocks], task / blocks / panels, task / blocks % panels);
  });
}

void ClippedWindows::run_block(const ConvOperands& operands, const Block& block, int64_t group,
                               int64_t panel) const {
  const auto& [depth, height, width] = shape_.window;
  const auto& [z, y, x] = block.box;
  const int64_t count = block.pixels.size();
  const int64_t columns = layout_.columns(panel);
  const int64_t first_column = group * group_outputs_ + layout_.first_column(panel);

  // Each pixel's first tap inside the image, and its place in the output.
  const float* inputs[kBlockPixels];
  int64_t outputs[kBlockPixels];
  for (int64_t i = 0; i < count; ++i) {
    int64_t rest = block.pixels.begin + i;
    const auto next_coordinate = [&](const Span& span) {
      return span.outputs.begin +
             std::exchange(rest, rest / span.outputs.size()) % span.outputs.size();
    };
    const int64_t column = next_coordinate(x);
    const int64_t line = next_coordinate(y);
    const int64_t plane = next_coordinate(z);
    const int64_t input_plane = rest * depth.input + depth.position(plane, z.taps.begin);
    const int64_t input_line = input_plane * height.input + height.position(line, y.taps.begin);
    const int64_t input = input_line * width.input + width.position(column, x.taps.begin);
    const int64_t output =
        ((rest * depth.output + plane) * height.output + line) * width.output + column;
    inputs[i] = operands.input + input * shape_.input_channels + group * group_inputs_;
    outputs[i] = output * shape_.output_channels + first_column;
  }

  const auto [bias, residual, activation] = operands.epilogue;
  alignas(kCacheLineBytes) float sums[kBlockPixels][kWidestPanel];
  for (int64_t i = 0; i < count; ++i) {
    bias != nullptr ? std::copy_n(bias + first_column, columns, sums[i])
                    : std::fill_n(sums[i], columns, 0.0F);
    if (residual != nullptr) {
      std::transform(sums[i], sums[i] + columns, residual + outputs[i], sums[i], std::plus());
    }
  }

  add_taps({.rows = {inputs, inputs + count},
            .segment_offsets = RowGrid::kOneSegment,
            .segment_length = group_inputs_,
            .columns = columns,
            .addend = sums[0],
            .output = sums[0],
            .output_stride = kWidestPanel},
           block, operands.packed_weights + group * layout_.size(), panel);

  activate(activation, sums[0], count, columns, kWidestPanel);
  for (int64_t i = 0; i < count; ++i) {
    std::copy_n(sums[i], columns, operands.output + outputs[i]);
  }
}

void ClippedWindows::add_taps(Strip strip, const Block& block, const float* weights,
                              int64_t panel) const {
  const auto& [depth, height, width] = shape_.window;
  const auto& [z, y, x] = block.box;
  for (int64_t i = 0; i < z.taps.size(); ++i) {
    for (int64_t j = 0; j < y.taps.size(); ++j) {
      for (int64_t k = 0; k < x.taps.size(); ++k) {
        const int64_t line = i * depth.dilation * height.input + j * height.dilation;
        const int64_t tap = ((z.taps.begin + i) * height.kernel + y.taps.begin + j) * width.kernel +
                            x.taps.begin + k;
        strip.shift = (line * width.input + k * width.dilation) * shape_.input_channels;
        strip.band = weights + layout_.offset(panel, tap * group_inputs_);
        multiply_strip(strip);
      }
    }
  }
}

}  // namespace mini_infer::cpu
