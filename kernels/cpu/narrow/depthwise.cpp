// Quantised depthwise convolution. It has no depth to pack into words, so its bytes become floats
// as they are loaded. The sums of a block of pixels are finished while they are in the cache.

#include <algorithm>
#include <vector>

#include "kernels/cpu/narrow/layer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/narrow/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/conv/depthwise_line-inl.h"
#include "kernels/cpu/narrow/quantization-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

// Its sums are in steps of the input.
struct ByteFormat {
  using Element = uint8_t;

  static constexpr int members() { return 1; }

  HWY_INLINE Vector load(const uint8_t* from, int64_t count, int /*member*/) const {
    return dequantizer.load_steps(from, count);
  }

  static HWY_INLINE Vector first_sum(int64_t /*channel*/, int64_t /*count*/) { return splat(0); }

  HWY_INLINE void store(Vector sum, int64_t offset, int64_t /*count*/) const {
    hn::StoreU(sum, kFloats, sums + offset);
  }

  static HWY_INLINE bool may_store_twice() { return true; }

  Dequantizer dequantizer;
  float* sums;
};

}  // namespace

void sum_depthwise_bytes(const ConvShape& shape, const NarrowOperands& operands,
                         const uint8_t* zeros, const Sums& sums) {
  DepthwiseLine<ByteFormat> line{.format = {Dequantizer(*operands.input.quantization), sums.data},
                                 .input = static_cast<const uint8_t*>(operands.input.data),
                                 .zeros = zeros,
                                 .weights = reinterpret_cast<const float*>(operands.packed_weights),
                                 .channels = shape.input_channels,
                                 .output_stride = sums.stride};

  const int64_t width = shape.window.width.output;
  for_each_line_part(sums.rows, width, [&](int64_t index, Range pixels) HWY_ATTR {
    line.first_output = (index * width - sums.rows.begin) * sums.stride;
    line.convolve(shape.window, index, pixels);
  });
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {
namespace {

constexpr int64_t kBlockFloats = 6 * 1024;

// A line is cut at multiples of this, which is a few of the kernel's runs.
constexpr int64_t kMinLinePart = 28;

class QuantizedDepthwise final : public NarrowLayer {
 public:
  QuantizedDepthwise(const ConvShape& shape, int32_t threads)
      : shape_(shape),
        threads_(threads),
        sums_stride_(round_up(shape.output_channels, kFloatsPerCacheLine)),
        block_pixels_(round_up(divide_up(kBlockFloats, sums_stride_),
                               std::clamp<int64_t>(shape.window.width.output, 1, kMinLinePart))) {}

  int64_t packed_bytes() const override {
    return shape_.window.taps() * shape_.groups * sizeof(float);
  }

  void pack(const NarrowWeights& weights, std::byte* packed,
            const Parallel& /*parallel*/) const override {
    const int64_t taps = shape_.window.taps();
    auto* real = reinterpret_cast<float*>(packed);
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t filter = 0; filter < shape_.groups; ++filter) {
        *real++ = weights.steps_from_zero(filter, filter * taps + tap) *
                  weights.quantizations[filter].scale;
      }
    }
  }

  int64_t workspace_bytes() const override {
    return threads_ * block_bytes() + shape_.input_channels;
  }

  void run(const NarrowOperands& operands, const Parallel& parallel) const override {
    const Quantization& quantization = *operands.input.quantization;
    auto* zeros = reinterpret_cast<uint8_t*>(operands.workspace + threads_ * block_bytes());
    std::fill_n(zeros, shape_.input_channels, quantization.zero_point);

    const auto sum = MINI_INFER_DISPATCH(sum_depthwise_bytes);
    const int64_t pixels = shape_.batch * shape_.window.output_pixels();
    parallel.for_each(divide_up(pixels, block_pixels_), [&](int64_t block, int32_t worker) {
      const Sums sums{
          .data = reinterpret_cast<float*>(operands.workspace + worker * block_bytes()),
          .stride = sums_stride_,
          .rows = {block * block_pixels_, std::min((block + 1) * block_pixels_, pixels)},
          .columns = {0, shape_.output_channels},
          .output_stride = shape_.output_channels,
          .input_scale = quantization.scale};
      sum(shape_, operands, zeros, sums);
      finish_sums(sums, operands.epilogue);
    });
  }

 private:
  int64_t block_bytes() const { return block_pixels_ * sums_stride_ * sizeof(float); }

  ConvShape shape_;
  int64_t threads_;
  int64_t sums_stride_;
  int64_t block_pixels_;
};

}  // namespace

std::unique_ptr<NarrowLayer> make_quantized_depthwise(const ConvShape& shape, int32_t threads) {
  return std::make_unique<QuantizedDepthwise>(shape, threads);
}

}  // namespace mini_infer::cpu
#endif
