// Quantised depthwise convolution. It has no depth to pack into words, so a band of lines at a time
// is widened to floats in the cache, and goes through the float kernel.

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cpu/narrow/layer.h"

namespace mini_infer::cpu {
namespace {

constexpr int64_t kBandInputFloats = 32 * 1024;
// Neighbouring bands both widen the lines between them, so thinner ones waste too much.
constexpr int64_t kMinBandLines = 2;

class QuantizedDepthwise final : public NarrowLayer {
 public:
  QuantizedDepthwise(const ConvShape& shape, int32_t threads)
      : shape_(shape),
        threads_(threads),
        input_line_(shape.window.width.input * shape.input_channels),
        whole_(make_convolution(ConvAlgorithm::kDepthwise, shape, 1)) {
    const WindowAxis& height = shape.window.height;
    const int64_t lines =
        std::max(kBandInputFloats / (input_line_ * height.stride + 1), kMinBandLines);
    const int64_t bands =
        round_up(divide_up(height.output, lines), divide_up(threads, shape.batch));
    for (int64_t count = std::min(bands, height.output), band = 0; band < count; ++band) {
      add_band(part_of(height.output, count, band));
    }
  }

  int64_t packed_bytes() const override { return whole_->packed_size() * sizeof(float); }

  void pack(const NarrowWeights& weights, std::byte* packed,
            const Parallel& parallel) const override {
    std::vector<float> real(whole_->packed_size());
    for (int64_t i = 0; i < std::ssize(real); ++i) {
      const int64_t filter = i / shape_.window.taps();
      real[i] = weights.steps_from_zero(filter, i) * weights.quantizations[filter].scale;
    }
    whole_->pack(real.data(), reinterpret_cast<float*>(packed), parallel);
  }

  int64_t workspace_bytes() const override {
    return threads_ * (input_floats_ + sum_floats_) * sizeof(float);
  }

  void run(const NarrowOperands& operands, const Parallel& parallel) const override {
    const int64_t bands = std::ssize(bands_);
    parallel.for_each(shape_.batch * bands, [&](int64_t task, int32_t worker) {
      auto* scratch = reinterpret_cast<float*>(operands.workspace);
      run_band(operands, task / bands, bands_[task % bands],
               scratch + worker * (input_floats_ + sum_floats_));
    });
  }

 private:
  struct Band {
    Range input_lines;
    Range output_lines;
    std::unique_ptr<Convolution> convolution;
  };

  void add_band(Range lines) {
    ConvShape shape = shape_;
    WindowAxis& height = shape.window.height;
    const int64_t top = height.position(lines.begin, 0);
    const int64_t bottom = height.position(lines.end - 1, height.kernel - 1) + 1;
    const Range inputs{std::clamp<int64_t>(top, 0, height.input),
                       std::clamp<int64_t>(bottom, 0, height.input)};
    shape.batch = 1;
    height.input = inputs.size();
    height.output = lines.size();
    height.pad_begin = inputs.begin - top;
    bands_.push_back({inputs, lines, make_convolution(ConvAlgorithm::kDepthwise, shape, 1)});

    // The last pixel is finished in whole vectors too.
    const int64_t sums = shape.window.output_pixels() * shape.output_channels + kFloatsPerCacheLine;
    input_floats_ =
        std::max(input_floats_, round_up(inputs.size() * input_line_, kFloatsPerCacheLine));
    sum_floats_ = std::max(sum_floats_, round_up(sums, kFloatsPerCacheLine));
  }

  void run_band(const NarrowOperands& operands, int64_t image, const Band& band,
                float* inputs) const {
    const auto& [depth, height, width] = shape_.window;
    const int64_t first_input = (image * height.input + band.input_lines.begin) * input_line_;
    dequantize(static_cast<const uint8_t*>(operands.input.data) + first_input,
               band.input_lines.size() * input_line_, *operands.input.quantization, inputs);

    NarrowEpilogue epilogue = operands.epilogue;
    float* sums = inputs + input_floats_;
    band.convolution->run(
        {.input = inputs,
         .packed_weights = reinterpret_cast<const float*>(operands.packed_weights),
         .output = sums,
         .epilogue = {.bias = std::exchange(epilogue.bias, nullptr)}},
        Parallel());

    // With the bias added, nothing depends on the channel, so the band is one long row.
    const int64_t line = width.output * shape_.output_channels;
    const int64_t first = (image * height.output + band.output_lines.begin) * line;
    const int64_t count = band.output_lines.size() * line;
    finish_sums({.data = sums, .stride = count, .rows = {0, 1}, .columns = {first, first + count}},
                epilogue);
  }

  ConvShape shape_;
  int64_t threads_;
  int64_t input_line_;
  std::unique_ptr<Convolution> whole_;
  std::vector<Band> bands_;
  int64_t input_floats_ = 0;
  int64_t sum_floats_ = 0;
};

}  // namespace

std::unique_ptr<NarrowLayer> make_quantized_depthwise(const ConvShape& shape, int32_t threads) {
  return std::make_unique<QuantizedDepthwise>(shape, threads);
}

}  // namespace mini_infer::cpu
