// Convolution as a matrix product whose rows are the windows, read in place from the image.
// An image that needs padding, or is planar, is first staged: one copy, whatever the kernel's size.

#include <algorithm>
#include <vector>

#include "kernels/cpu/conv/algorithms.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/packing.h"

namespace mini_infer::cpu {
namespace {

constexpr int64_t kStagedFloatsPerTask = 8192;

bool reads_padding(const WindowAxis& axis) {
  return axis.pad_begin > 0 || axis.reach() > axis.input;
}

bool needs_staging(const ConvShape& shape) {
  const auto& [depth, height, width] = shape.window;
  return (shape.planar_input && shape.input_channels > 1) || reads_padding(depth) ||
         reads_padding(height) || reads_padding(width);
}

class DirectConvolution final : public Convolution {
 public:
  explicit DirectConvolution(const ConvShape& shape)
      : shape_(shape),
        staged_(needs_staging(shape)),
        group_inputs_(shape.input_channels / shape.groups),
        group_outputs_(shape.output_channels / shape.groups),
        layout_(shape.window.taps() * group_inputs_, group_outputs_) {
    const auto& [depth, height, width] = shape.window;
    line_stride_ = extent(width) * shape.input_channels;
    plane_stride_ = extent(height) * line_stride_;
    image_stride_ = extent(depth) * plane_stride_;

    // Taps that are neighbours in memory share a segment.
    const int64_t taps_per_segment = shape.groups == 1 && width.dilation == 1 ? width.kernel : 1;
    segment_length_ = taps_per_segment * group_inputs_;
    for (int64_t z = 0; z < depth.kernel; ++z) {
      for (int64_t y = 0; y < height.kernel; ++y) {
        for (int64_t x = 0; x < width.kernel; x += taps_per_segment) {
          segment_offsets_.push_back(z * depth.dilation * plane_stride_ +
                                     y * height.dilation * line_stride_ +
                                     x * width.dilation * shape.input_channels);
        }
      }
    }
  }

  int64_t packed_size() const override { return shape_.groups * layout_.size(); }

  void pack(const float* weights, float* packed, const Parallel& parallel) const override {
    const int64_t filter_size = shape_.window.taps() * group_inputs_;
    const int64_t panels = layout_.panels();
    parallel.for_each(shape_.groups * panels, [&](int64_t task, int32_t /*worker*/) {
      const int64_t group = task / panels;
      const int64_t panel = task % panels;
      const int64_t first_filter = group * group_outputs_ + layout_.first_column(panel);
      pack_panel(weights + first_filter * filter_size, panel,
                 packed + group * layout_.size() + layout_.offset(panel));
    });
  }

  int64_t workspace_size() const override { return staged_ ? shape_.batch * image_stride_ : 0; }

  void run(const ConvOperands& operands, const Parallel& parallel) const override {
    if (shape_.batch * shape_.window.output_pixels() == 0) {
      return;
    }
    if (staged_) {
      stage(operands.input, operands.workspace, parallel);
    }
    const auto& [depth, height, width] = shape_.window;
    const RowGrid windows{
        .data = staged_ ? operands.workspace : operands.input,
        .counts = {shape_.batch, depth.output, height.output, width.output},
        .strides = {image_stride_, depth.stride * plane_stride_, height.stride * line_stride_,
                    width.stride * shape_.input_channels},
        .segment_offsets = segment_offsets_,
        .segment_length = segment_length_};
    gemm({.a = windows,
          .packed_b = operands.packed_weights,
          .columns = group_outputs_,
          .output = operands.output,
          .output_stride = shape_.output_channels,
          .epilogue = operands.epilogue,
          .groups = shape_.groups,
          .a_group_stride = group_inputs_},
         parallel);
  }

 private:
  // The size of the image that the product reads.
  int64_t extent(const WindowAxis& axis) const { return staged_ ? axis.reach() : axis.input; }

  // From [filter][channel][tap] to [tap][channel][filter].
  void pack_panel(const float* filters, int64_t panel, float* packed) const {
    const int64_t taps = shape_.window.taps();
    const int64_t filter_size = taps * group_inputs_;
    const int64_t columns = layout_.columns(panel);
    const int64_t width = layout_.padded_columns(panel);
    if (taps == 1) {
      pack_matrix({filters, filter_size, columns, 1, filter_size}, 1, packed);
      return;
    }
    if (columns < width) {
      std::fill_n(packed, filter_size * width, 0.0F);
    }
    for (int64_t channel = 0; channel < group_inputs_; ++channel) {
      transpose(filters + channel * taps, columns, taps, filter_size, packed + channel * width,
                group_inputs_ * width);
    }
  }

  void stage(const float* input, float* staged, const Parallel& parallel) const {
    const Window& window = shape_.window;
    const int64_t line_length = extent(window.width);
    const int64_t lines = shape_.batch * extent(window.depth) * extent(window.height);
    const int64_t grain = kStagedFloatsPerTask / (shape_.input_channels + 1);
    parallel.for_ranges(lines * line_length, grain, [&](int64_t begin, int64_t end) {
      for_each_line_part({begin, end}, line_length, [&](int64_t line, Range part) {
        stage_line(input, line, part, staged + line * line_stride_);
      });
    });
  }

  void stage_line(const float* input, int64_t line, Range part, float* to) const {
    const auto& [depth, height, width] = shape_.window;
    const int64_t channels = shape_.input_channels;
    const int64_t image = line / (extent(depth) * extent(height));
    const int64_t z = line / extent(height) % extent(depth) - depth.pad_begin;
    const int64_t y = line % extent(height) - height.pad_begin;

    Range inside{part.end, part.end};
    if (z >= 0 && z < depth.input && y >= 0 && y < height.input) {
      inside = {std::clamp(width.pad_begin, part.begin, part.end),
                std::clamp(width.pad_begin + width.input, part.begin, part.end)};
    }
    std::fill(to + part.begin * channels, to + inside.begin * channels, 0.0F);
    std::fill(to + inside.end * channels, to + part.end * channels, 0.0F);
    if (inside.size() == 0) {
      return;
    }

    const int64_t pixels = shape_.window.input_pixels();
    const int64_t pixel = (z * height.input + y) * width.input + inside.begin - width.pad_begin;
    const float* from = input + image * pixels * channels;
    to += inside.begin * channels;
    if (shape_.planar_input) {
      transpose(from + pixel, channels, inside.size(), pixels, to, channels);
    } else {
      std::copy_n(from + pixel * channels, inside.size() * channels, to);
    }
  }

  ConvShape shape_;
  bool staged_;
  int64_t group_inputs_;
  int64_t group_outputs_;
  PanelLayout layout_;
  int64_t line_stride_;
  int64_t plane_stride_;
  int64_t image_stride_;
  int64_t segment_length_;
  std::vector<int64_t> segment_offsets_;
};

}  // namespace

std::unique_ptr<Convolution> make_direct_convolution(const ConvShape& shape) {
  return std::make_unique<DirectConvolution>(shape);
}

}  // namespace mini_infer::cpu
