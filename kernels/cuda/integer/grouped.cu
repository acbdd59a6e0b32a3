// A thread makes a run of channels of one pixel, four products at a time.
#include <algorithm>

#include "kernels/cuda/device/pixels.cuh"
#include "kernels/cuda/integer/grouped.h"
#include "kernels/cuda/integer/runs.cuh"

namespace mini_infer::cuda {
namespace {

using namespace integer;

constexpr int kThreads = 128;
constexpr int kWordBytes = GroupedIntegerLayer::kWordBytes;
constexpr int kRunWords = kLaneFilters / kWordBytes;
constexpr uint32_t kEveryByte = 0x01010101;

using Words = Vector<int, kRunWords>;

struct GroupedProblem {
  WindowLocator windows;
  int threads;
  Divisor runs;
  Divisor group_filters;
  int group_words;
  int input_channels;
  int output_channels;
  int padded_filters;
  uint8_t sign_flip;  // makes the input's bytes signed
  Activation activation;
  ByteCodec rounding;
  ByteCodec residual;
  ByteCodec output;
  IntegerBuffers buffers;

  __device__ const float* scales() const {
    return reinterpret_cast<const float*>(buffers.packed_weights);
  }
  __device__ const int* sums() const {
    return reinterpret_cast<const int*>(scales() + padded_filters);
  }
  __device__ const int* weights() const { return sums() + padded_filters; }
};

class RunSums {
 public:
  __device__ RunSums(const GroupedProblem& problem, int channel)
      : problem_(problem), channel_(channel) {
    const auto* zero_point = static_cast<const uint8_t*>(problem.buffers.x_zero_point);
    zero_point_ = zero_point != nullptr ? *zero_point : 0;
  }

  // A pixel of -1 lies in the padding.
  __device__ void add_depthwise(int tap, int pixel) {
    Words x = {padding(), padding(), padding(), padding()};
    if (pixel >= 0) {
      const Bytes bytes = read_run<uint8_t>(problem_, problem_.buffers.x,
                                            pixel * problem_.input_channels + channel_, count());
      x = reinterpret_cast<const Words&>(bytes);
    }
    const Words weights = load<kRunWords>(problem_.weights() +
                                          (tap * problem_.padded_filters + channel_) / kWordBytes);
#pragma unroll
    for (int lane = 0; lane < kLaneFilters; ++lane) {
      const int own_byte = 0xFF << lane % kWordBytes * 8;
      sums_[lane] = __dp4a(as_signed(x[lane / kWordBytes]), weights[lane / kWordBytes] & own_byte,
                           sums_[lane]);
    }
  }

  __device__ void add_groups(int tap, int pixel) {
    const int* x = static_cast<const int*>(problem_.buffers.x) +
                   max(pixel, 0) * (problem_.input_channels / kWordBytes);
    const int* weights =
        problem_.weights() + tap * problem_.group_words * problem_.padded_filters + channel_;

    for (int word = 0; word < problem_.group_words; ++word, weights += problem_.padded_filters) {
#pragma unroll
      for (int first = 0; first < kLaneFilters; first += kWordBytes) {
        const int group = problem_.group_filters.divide(channel_ + first);
        const bool exists = pixel >= 0 && first < count();
        const int bytes = as_signed(exists ? x[group * problem_.group_words + word] : padding());
        const Words four = load<kWordBytes>(weights + first);
#pragma unroll
        for (int lane = 0; lane < kWordBytes; ++lane) {
          sums_[first + lane] = __dp4a(bytes, four[lane], sums_[first + lane]);
        }
      }
    }
  }

  __device__ void finish(int offset) const {
    const IntegerBuffers& buffers = problem_.buffers;
    const int zero_point = static_cast<int8_t>(zero_point_ ^ problem_.sign_flip);
    const Values scales = load<kLaneFilters>(problem_.scales() + channel_);
    const auto weight_sums = load<kLaneFilters>(problem_.sums() + channel_);

    Values values = buffers.bias != nullptr
                        ? read_run<float>(problem_, buffers.bias, channel_, count())
                        : Values{};
#pragma unroll
    for (int lane = 0; lane < kLaneFilters; ++lane) {
      values[lane] = fmaf(sums_[lane] - zero_point * weight_sums[lane],
                          *buffers.x_scale * scales[lane], values[lane]);
    }
    const Bytes residual = problem_.residual
                               ? read_run<uint8_t>(problem_, buffers.residual, offset, count())
                               : Bytes{};
    finish_run(problem_, values, reinterpret_cast<const uint4&>(residual), offset, count());
  }

 private:
  __device__ int count() const { return problem_.output_channels - channel_; }
  __device__ int padding() const { return zero_point_ * kEveryByte; }
  __device__ int as_signed(int bytes) const { return bytes ^ problem_.sign_flip * kEveryByte; }

  const GroupedProblem& problem_;
  int channel_;
  uint8_t zero_point_;
  int sums_[kLaneFilters] = {};
};

// kSize, when not 0, is the side of a depthwise filter: unrolled, its loads are all in flight.
template <bool kIsDepthwise, int kSize>
__global__ void __launch_bounds__(kThreads)
    grouped_integer_kernel(const __grid_constant__ GroupedProblem problem) {
  wait_for_previous_kernel();
  int pixel = global_thread_index();
  if (pixel >= problem.threads) {
    return;
  }
  const int channel = problem.runs.split(pixel) * kLaneFilters;
  const WindowLocator& windows = problem.windows;
  const WindowCorner corner = windows(pixel);
  const int height = kSize != 0 ? kSize : windows.height.size;
  const int width = kSize != 0 ? kSize : windows.width.size;

  RunSums sums(problem, channel);
#pragma unroll(kSize != 0 ? kSize : 1)
  for (int i = 0; i < height; ++i) {
#pragma unroll(kSize != 0 ? kSize : 1)
    for (int j = 0; j < width; ++j) {
      const int row = corner.top + i * windows.height.dilation;
      const int column = corner.left + j * windows.width.dilation;
      const int source =
          windows.contains(row, column) ? windows.input_pixel(corner.image, row, column) : -1;
      if constexpr (kIsDepthwise) {
        sums.add_depthwise(i * width + j, source);
      } else {
        sums.add_groups(i * width + j, source);
      }
    }
  }
  sums.finish(pixel * problem.output_channels + channel);
}

}  // namespace

void pack_grouped_weights(const GroupedIntegerLayer& grouped, const IntegerWeights& weights,
                          std::byte* packed) {
  const int64_t filters = grouped.padded_filters();
  const int64_t channels = grouped.layer.input_channels;
  const int64_t word = std::min<int64_t>(channels, kWordBytes);

  std::fill_n(packed, grouped.packed_bytes(), std::byte{0});
  auto* scales = reinterpret_cast<float*>(packed);
  auto* sums = reinterpret_cast<int32_t*>(scales + filters);
  auto* bytes = reinterpret_cast<int8_t*>(sums + filters);

  const auto* source = static_cast<const uint8_t*>(weights.bytes);
  for (int64_t filter = 0; filter < grouped.layer.output_channels; ++filter) {
    scales[filter] = weights.scales[filter % weights.scales.size()];
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t tap = 0; tap < grouped.taps(); ++tap) {
        const auto weight = static_cast<int8_t>(*source++ ^ (weights.is_signed ? 0 : 0x80));
        const int64_t row = (tap * channels + channel) / word;
        bytes[(row * filters + filter) * word + channel % word] = weight;
        sums[filter] += weight;
      }
    }
  }
}

void run_grouped_layer(const GroupedIntegerLayer& grouped, const IntegerBuffers& buffers,
                       cudaStream_t stream) {
  const IntegerLayer& layer = grouped.layer;
  const int input_channels = to_index(layer.input_channels * grouped.groups);
  const int64_t runs = grouped.padded_filters() / kLaneFilters;
  to_index(layer.batch * layer.height.input * layer.width.input * input_channels);
  to_index(layer.output_pixels() * layer.output_channels);
  to_index(grouped.packed_bytes());

  const GroupedProblem problem{.windows = WindowLocator(layer.height, layer.width),
                               .threads = to_index(layer.output_pixels() * runs),
                               .runs = Divisor(runs),
                               .group_filters = Divisor(layer.output_channels / grouped.groups),
                               .group_words = to_index(layer.input_channels / kWordBytes),
                               .input_channels = input_channels,
                               .output_channels = to_index(layer.output_channels),
                               .padded_filters = to_index(grouped.padded_filters()),
                               .sign_flip = static_cast<uint8_t>(layer.input_is_signed ? 0 : 0x80),
                               .activation = layer.activation,
                               .rounding = ByteCodec(layer.rounding),
                               .residual = ByteCodec(layer.residual),
                               .output = ByteCodec(layer.output),
                               .buffers = buffers};

  auto kernel = grouped_integer_kernel<false, 0>;
  if (grouped.is_depthwise()) {
    const bool three_by_three = layer.height.size == 3 && layer.width.size == 3;
    kernel = three_by_three ? grouped_integer_kernel<true, 3> : grouped_integer_kernel<true, 0>;
  }
  launch(kernel, {dim3(ceil_div(problem.threads, kThreads)), dim3(kThreads)}, stream, problem);
}

}  // namespace mini_infer::cuda
