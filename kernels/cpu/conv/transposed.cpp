// Transposed convolution. One product gives what each input pixel contributes through each tap,
// and every output pixel then adds up the contributions that fall on it. A depthwise layer needs no
// such product, and multiplies as it adds.

#include <vector>

#include "kernels/cpu/conv/convolution.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/packing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/transposed.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {

// sums += terms, for `groups` runs of `count` floats. The terms' runs are `stride` apart.
void add_groups(const float* terms, int64_t stride, int64_t groups, int64_t count, float* sums) {
  for (int64_t group = 0; group < groups; ++group, terms += stride, sums += count) {
    for (int64_t i = 0; i < count; i += kLanes) {
      const Vector sum = hn::Add(load_up_to(sums + i, count - i), load_up_to(terms + i, count - i));
      store_up_to(sum, sums + i, count - i);
    }
  }
}

// sums += a * b
void add_products(const float* a, const float* b, int64_t count, float* sums) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t rest = count - i;
    const Vector sum =
        hn::MulAdd(load_up_to(a + i, rest), load_up_to(b + i, rest), load_up_to(sums + i, rest));
    store_up_to(sum, sums + i, rest);
  }
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {
namespace {

constexpr int64_t kFloatsPerTask = 4096;

// Calls visit(input, tap) for each pair that falls on an output position.
template <typename Visit>
void for_each_source(const WindowAxis& axis, int64_t output, Visit visit) {
  const int64_t position = output + axis.pad_begin;
  const int64_t reach = (axis.kernel - 1) * axis.dilation;
  for (int64_t input = std::min(position / axis.stride, axis.input - 1); input >= 0; --input) {
    const int64_t distance = position - input * axis.stride;
    if (distance < 0 || distance > reach) {
      return;
    }
    if (distance % axis.dilation == 0) {
      visit(input, distance / axis.dilation);
    }
  }
}

// Calls visit(input, tap, output) for each pair that falls on an output in [first, last).
template <typename Visit>
void for_each_contribution(const WindowAxis& axis, int64_t first, int64_t last, Visit visit) {
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    const int64_t offset = tap * axis.dilation - axis.pad_begin;
    int64_t input = divide_up(std::max<int64_t>(first - offset, 0), axis.stride);
    for (; input < axis.input && input * axis.stride + offset < last; ++input) {
      visit(input, tap, input * axis.stride + offset);
    }
  }
}

// Starts each output pixel at the bias, and calls add(input pixel, tap, sums) for what falls on it.
template <typename Add>
void sum_image(const ConvShape& shape, const ConvOperands& operands, int64_t image,
               const Parallel& parallel, Add add) {
  const WindowAxis& height = shape.window.height;
  const WindowAxis& width = shape.window.width;
  const int64_t pixels = shape.window.output_pixels();
  const int64_t channels = shape.output_channels;
  const int64_t run_length = std::max<int64_t>(kFloatsPerTask / channels, 1);

  // A run of pixels in one line shares its divisions, and stays in the cache for all the taps.
  const auto sum_run = [&](int64_t line, int64_t first, int64_t last) {
    float* sums = operands.output + (image * pixels + line * width.output) * channels;
    if (const float* bias = operands.epilogue.bias; bias != nullptr) {
      for (int64_t pixel = first; pixel < last; ++pixel) {
        std::copy_n(bias, channels, sums + pixel * channels);
      }
    } else {
      std::fill(sums + first * channels, sums + last * channels, 0.0F);
    }

    for_each_source(shape.window.depth, line / height.output, [&](int64_t z, int64_t tap_z) {
      for_each_source(height, line % height.output, [&](int64_t y, int64_t tap_y) {
        for_each_contribution(width, first, last, [&](int64_t x, int64_t tap_x, int64_t pixel) {
          add((z * height.input + y) * width.input + x,
              (tap_z * height.kernel + tap_y) * width.kernel + tap_x, sums + pixel * channels);
        });
      });
    });
  };

  parallel.for_ranges(pixels, run_length, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t first = begin % width.output;
      const int64_t count = std::min({run_length, width.output - first, end - begin});
      sum_run(begin / width.output, first, first + count);
      begin += count;
    }
  });
}

class TransposedDepthwise final : public Convolution {
 public:
  explicit TransposedDepthwise(const ConvShape& shape) : shape_(shape) {}

  int64_t packed_size() const override { return shape_.window.taps() * shape_.groups; }

  // From [channel][tap] to [tap][channel].
  void pack(const float* weights, float* packed, const Parallel& /*parallel*/) const override {
    const int64_t taps = shape_.window.taps();
    transpose(weights, shape_.groups, taps, taps, packed, shape_.groups);
  }

  int64_t workspace_size() const override { return 0; }

  void run(const ConvOperands& operands, const Parallel& parallel) const override {
    const auto add = MINI_INFER_DISPATCH(add_products);
    const int64_t channels = shape_.groups;
    for (int64_t image = 0; image < shape_.batch; ++image) {
      const float* input = operands.input + image * shape_.window.input_pixels() * channels;
      sum_image(shape_, operands, image, parallel, [&](int64_t source, int64_t tap, float* sums) {
        add(input + source * channels, operands.packed_weights + tap * channels, channels, sums);
      });
    }
  }

 private:
  ConvShape shape_;
};

class TransposedConvolution final : public Convolution {
 public:
  explicit TransposedConvolution(const ConvShape& shape)
      : shape_(shape),
        group_inputs_(shape.input_channels / shape.groups),
        group_outputs_(shape.output_channels / shape.groups),
        group_columns_(shape.window.taps() * group_outputs_),
        layout_(group_inputs_, group_columns_) {}

  int64_t packed_size() const override { return shape_.groups * layout_.size(); }

  // A group's matrix is [input channel][tap][output channel].
  void pack(const float* weights, float* packed, const Parallel& parallel) const override {
    const int64_t taps = shape_.window.taps();
    std::vector<float> matrix(group_inputs_ * group_columns_);
    for (int64_t group = 0; group < shape_.groups; ++group) {
      for (int64_t row = 0; row < group_inputs_; ++row, weights += group_columns_) {
        transpose(weights, group_outputs_, taps, taps, &matrix[row * group_columns_],
                  group_outputs_);
      }
      pack_matrix({matrix.data(), group_inputs_, group_columns_, group_columns_, 1}, 1,
                  packed + group * layout_.size(), parallel);
    }
  }

  int64_t workspace_size() const override {
    return shape_.window.input_pixels() * shape_.groups * group_columns_;
  }

  void run(const ConvOperands& operands, const Parallel& parallel) const override {
    const int64_t inputs = shape_.window.input_pixels();

    for (int64_t image = 0; image < shape_.batch; ++image) {
      gemm({.a = operands.input + image * inputs * shape_.input_channels,
            .grid = RowGrid::matrix(inputs, group_inputs_, shape_.input_channels),
            .packed_b = operands.packed_weights,
            .columns = group_columns_,
            .output = operands.workspace,
            .output_stride = shape_.groups * group_columns_,
            .groups = shape_.groups,
            .a_group_stride = group_inputs_},
           parallel);
      const auto add = MINI_INFER_DISPATCH(add_groups);
      sum_image(shape_, operands, image, parallel, [&](int64_t source, int64_t tap, float* sums) {
        add(operands.workspace + source * shape_.groups * group_columns_ + tap * group_outputs_,
            group_columns_, shape_.groups, group_outputs_, sums);
      });
    }
  }

 private:
  ConvShape shape_;
  int64_t group_inputs_;
  int64_t group_outputs_;
  int64_t group_columns_;
  PanelLayout layout_;
};

}  // namespace

std::unique_ptr<Convolution> make_transposed_convolution(const ConvShape& shape) {
  if (shape.groups == shape.input_channels && shape.groups == shape.output_channels) {
    return std::make_unique<TransposedDepthwise>(shape);
  }
  return std::make_unique<TransposedConvolution>(shape);
}

}  // namespace mini_infer::cpu
#endif
