// Convolution of floats, depthwise or in small groups.

#include "kernels/cpu/conv/algorithms.h"
#include "kernels/cpu/packing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/conv/depthwise_line-inl.h"
#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

struct FloatSums {
  using Element = float;

  HWY_INLINE Vector first_sum(int64_t channel, int64_t count) const {
    return bias != nullptr ? load_up_to(bias + channel, count) : splat(0);
  }

  HWY_INLINE void store(Vector sum, int64_t offset, int64_t count) const {
    if (residual != nullptr) {
      sum = hn::Add(sum, load_up_to(residual + offset, count));
    }
    store_up_to(clip(sum, bounds.low, bounds.high), output + offset, count);
  }

  HWY_INLINE bool may_store_twice() const { return residual != output; }

  const float* bias;
  const float* residual;
  Bounds bounds;
  float* output;
};

struct SingleChannels : FloatSums {
  static constexpr int members() { return 1; }

  static HWY_INLINE Vector load(const float* from, int64_t count, int /*member*/) {
    return load_up_to(from, count);
  }
};

// A vector holds whole groups, whose size is a power of two.
struct SmallGroups : FloatSums {
  int members() const { return size; }

  HWY_INLINE Vector load(const float* from, int64_t count, int member) const {
    const hn::RebindToSigned<Floats> lanes;
    const auto first_members = hn::And(hn::Iota(lanes, 0), hn::Set(lanes, -size));
    const auto sources = hn::Add(first_members, hn::Set(lanes, member));
    return hn::TableLookupLanes(load_up_to(from, count), hn::IndicesFromVec(kFloats, sources));
  }

  int size;
};

}  // namespace

void convolve_depthwise_line(const ConvShape& shape, const ConvOperands& operands,
                             const float* zeros, int64_t index, Range pixels) {
  const int64_t channels = shape.input_channels;
  const int64_t start = index * shape.window.width.output * channels;
  const Epilogue& epilogue = operands.epilogue;
  const SplitActivation activation(epilogue.activation);

  const auto convolve = [&]<typename Format>(const Format& format) HWY_ATTR {
    const DepthwiseLine<Format> line{.format = format,
                                     .input = operands.input,
                                     .zeros = zeros,
                                     .weights = operands.packed_weights,
                                     .channels = channels,
                                     .first_output = start,
                                     .output_stride = channels};
    line.convolve(shape.window, index, pixels);
  };
  const FloatSums sums{epilogue.bias, epilogue.residual, activation.bounds, operands.output};
  if (shape.groups == channels) {
    convolve(SingleChannels{sums});
  } else {
    convolve(SmallGroups{sums, static_cast<int>(channels / shape.groups)});
  }
  activation.finish(operands.output + start + pixels.begin * channels, 1, pixels.size() * channels,
                    0);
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

  int64_t packed_size() const override { return filter_size() * shape_.output_channels; }

  void pack(const float* weights, float* packed, const Parallel& /*parallel*/) const override {
    const int64_t filters = shape_.output_channels;
    transpose(weights, filters, filter_size(), filter_size(), packed, filters);
  }

  int64_t workspace_size() const override { return 0; }

  void run(const ConvOperands& operands, const Parallel& parallel) const override {
    convolve_depthwise(shape_, operands, zeros_.data(), parallel);
  }

 private:
  int64_t filter_size() const {
    return shape_.window.taps() * (shape_.input_channels / shape_.groups);
  }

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
  const int64_t work =
      std::min(width, kMaxTaskPixels) * shape.window.taps() * shape.output_channels;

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
