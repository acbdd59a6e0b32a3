// Convolution as a matrix product whose rows are the windows, read in place from the image.

#include <algorithm>
#include <optional>

#include "kernels/cpu/conv/algorithms.h"
#include "kernels/cpu/conv/clipped_windows.h"
#include "kernels/cpu/conv/padded_image.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/packing.h"

namespace mini_infer::cpu {
namespace {

class DirectConvolution final : public Convolution {
 public:
  DirectConvolution(const ConvShape& shape, int32_t threads)
      : shape_(shape),
        threads_(threads),
        image_(shape, shape.planar_input && shape.input_channels > 1),
        group_inputs_(shape.input_channels / shape.groups),
        group_outputs_(shape.output_channels / shape.groups),
        layout_(shape.window.taps() * group_inputs_, group_outputs_) {
    if (ClippedWindows::pay_for(shape)) {
      clipped_.emplace(shape);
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

  int64_t workspace_size() const override {
    const Gemm product{
        .grid = image_.windows(), .columns = group_outputs_, .groups = shape_.groups};
    return clipped_ ? 0 : staged_size() + product.workspace_size(threads_);
  }

  void run(const ConvOperands& operands, const Parallel& parallel) const override {
    if (shape_.batch * shape_.window.output_pixels() == 0) {
      return;
    }
    if (clipped_) {
      return clipped_->run(operands, parallel);
    }
    if (image_.is_staged()) {
      stage(operands.input, operands.workspace, parallel);
    }
    gemm({.a = image_.is_staged() ? operands.workspace : operands.input,
          .grid = image_.windows(),
          .packed_b = operands.packed_weights,
          .columns = group_outputs_,
          .output = operands.output,
          .output_stride = shape_.output_channels,
          .epilogue = operands.epilogue,
          .groups = shape_.groups,
          .a_group_stride = group_inputs_,
          .workspace =
              parallel.threads() == threads_ ? operands.workspace + staged_size() : nullptr},
         parallel);
  }

 private:
  int64_t staged_size() const { return round_up(image_.staged_size(), kFloatsPerCacheLine); }

  // From [filter][channel][tap] to [tap][channel][filter]. winograd_tiles.cpp writes it too.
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
    const int64_t channels = shape_.input_channels;
    const int64_t image_pixels = shape_.window.input_pixels();
    image_.stage(
        parallel, [&](Range part) { std::fill(staged + part.begin, staged + part.end, 0.0F); },
        [&](int64_t image, Range pixels, int64_t first) {
          const float* from = input + image * image_pixels * channels;
          if (shape_.planar_input) {
            transpose(from + pixels.begin, channels, pixels.size(), image_pixels, staged + first,
                      channels);
          } else {
            std::copy_n(from + pixels.begin * channels, pixels.size() * channels, staged + first);
          }
        });
  }

  ConvShape shape_;
  int32_t threads_;
  PaddedImage image_;
  int64_t group_inputs_;
  int64_t group_outputs_;
  PanelLayout layout_;
  std::optional<ClippedWindows> clipped_;
};

}  // namespace

std::unique_ptr<Convolution> make_direct_convolution(const ConvShape& shape, int32_t threads) {
  return std::make_unique<DirectConvolution>(shape, threads);
}

}  // namespace mini_infer::cpu
