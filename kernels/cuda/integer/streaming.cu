// The streaming product of bytes. Two of them travel as one of the copy engine's words.
#include "kernels/cuda/integer/byte_codec.cuh"
#include "kernels/cuda/integer/kernels.h"
#include "kernels/cuda/products/streaming_tiling.cuh"

namespace mini_infer::cuda {
namespace {

using namespace integer;

struct Problem {
  streaming::Ring ring;
  int rows;
  int columns;
  const float* weight_scales;
  const int32_t* weight_sums;
  bool clips;
  Activation::Bounds bounds;
  ByteCodec rounding;
  ByteCodec residual;
  ByteCodec output;
  IntegerBuffers buffers;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

template <typename C>
class Finisher {
 public:
  __device__ explicit Finisher(const Problem& problem) : problem_(problem) {}

  // What the results need is asked for now, so that it arrives during the product.
  __device__ void start(typename C::Sums& sums, int2 corner) {
    const IntegerBuffers& buffers = problem_.buffers;
    const auto* zero_point = static_cast<const typename C::Operand*>(buffers.x_zero_point);
    zero_point_ = zero_point != nullptr ? *zero_point : 0;
    input_scale_ = *buffers.x_scale;

#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const int column = min(first_column(corner, group), problem_.columns - kLaneFilters);
      scales_[group] = load<kLaneFilters>(problem_.weight_scales + column);
      biases_[group] = buffers.bias ? load<kLaneFilters>(buffers.bias + column) : Values{};
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        if (problem_.residual) {
          const int offset = min(row(corner, part), problem_.rows - 1) * problem_.columns + column;
          residuals_[group][part] = *reinterpret_cast<const uint4*>(
              static_cast<const uint8_t*>(buffers.residual) + offset);
        }
#pragma unroll
        for (int lane = 0; lane < kLaneFilters; ++lane) {
          sum(sums, group, part, lane) = 0;
        }
      }
    }
  }

  __device__ void finish(typename C::Sums& sums, int2 corner) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const int column = first_column(corner, group);
      if (zero_point_ != 0) {
        subtract_zero_point(sums, group, min(column, problem_.columns - kLaneFilters));
      }
      transform(scales_[group], [&](float scale) { return scale * input_scale_; });

#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        Values values;
#pragma unroll
        for (int lane = 0; lane < kLaneFilters; ++lane) {
          values[lane] =
              fmaf(sum(sums, group, part, lane), scales_[group][lane], biases_[group][lane]);
        }
        const Bytes bytes = requantize(values, residuals_[group][part]);
        if (row(corner, part) < problem_.rows && column < problem_.columns) {
          auto* y = static_cast<uint8_t*>(problem_.buffers.y);
          *reinterpret_cast<uint4*>(y + (row(corner, part) * problem_.columns + column)) =
              reinterpret_cast<const uint4&>(bytes);
        }
      }
    }
  }

 private:
  // A lane has a run of each group of filters, in two rows of each band.
  static constexpr int kGroups = C::kColumns / kGroupFilters;
  static constexpr int kParts = 2 * C::kBands;

  __device__ static int first_column(int2 corner, int group) {
    return corner.x + group * kGroupFilters + threadIdx.x % 4 * kLaneFilters;
  }

  __device__ static int row(int2 corner, int part) {
    return corner.y + part / 2 * 64 + part % 2 * 8 + threadIdx.x % kWarpSize / 4;
  }

  __device__ static int& sum(typename C::Sums& sums, int group, int part, int lane) {
    return sums[part / 2][group * 8 + lane / 2][part % 2 * 2 + lane % 2];
  }

  __device__ void subtract_zero_point(typename C::Sums& sums, int group, int column) const {
    const auto weight_sums = load<kLaneFilters>(problem_.weight_sums + column);
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
#pragma unroll
      for (int lane = 0; lane < kLaneFilters; ++lane) {
        sum(sums, group, part, lane) -= zero_point_ * weight_sums[lane];
      }
    }
  }

  __device__ Bytes requantize(Values& values, const uint4& residual) const {
    if (problem_.rounding) {
      problem_.rounding.round(values);
    }
    if (problem_.residual) {
      problem_.residual.add_decoded(values, residual);
    }
    if (problem_.clips) {
      const Activation::Bounds& bounds = problem_.bounds;
      transform(values, [&](float x) { return clip(x, bounds.lowest, bounds.highest); });
    }
    return problem_.output.encode(values);
  }

  const Problem& problem_;
  int zero_point_;
  float input_scale_;
  Values scales_[kGroups];
  Values biases_[kGroups];
  uint4 residuals_[kGroups][kParts] = {};
};

#endif

template <typename C>
__global__ void __launch_bounds__(streaming::kLaunchableThreads, C::kResidentBlocks)
    streaming_integer_kernel([[maybe_unused]] const __grid_constant__ Problem problem) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  streaming::run_block<C>(problem.ring, [&](const streaming::Block<C>& block, int warp) {
    Finisher<C> finisher(problem);
    streaming::Consumer<C>(block, warp).run(finisher);
  });
#endif
}

using Tiling = streaming::Tiling<Problem>;

template <int kRows, int kColumns, int kDepth = kTileDepth>
Tiling tiling(const IntegerLayer& layer) {
  using Signed = streaming::Config<int8_t, kRows, kColumns, kDepth>;
  using Unsigned = streaming::Config<uint8_t, kRows, kColumns, kDepth>;
  return Tiling::of<Signed>(layer.input_is_signed ? streaming_integer_kernel<Signed>
                                                  : streaming_integer_kernel<Unsigned>);
}

Convolution in_words(const IntegerLayer& layer) {
  return {.batch = layer.batch,
          .input_channels = layer.input_channels / 2,
          .output_channels = IntegerPacking(layer).filters,
          .height = layer.height,
          .width = layer.width,
          .weights_are_constant = true};
}

void run(const IntegerLayer& layer, const Tiling& tiling, const IntegerBuffers& buffers,
         cudaStream_t stream) {
  to_index(layer.output_pixels() * layer.output_channels);
  const IntegerPacking packing(layer);
  const std::byte* packed = buffers.packed_weights;
  tiling.run({.ring = tiling.ring(in_words(layer), buffers.x, packed + packing.filters_offset),
              .rows = to_index(layer.output_pixels()),
              .columns = to_index(layer.output_channels),
              .weight_scales = reinterpret_cast<const float*>(packed),
              .weight_sums = reinterpret_cast<const int32_t*>(packed + packing.sums_offset),
              .clips = layer.activation.kind != Activation::kNone,
              .bounds = *layer.activation.bounds(),
              .rounding = ByteCodec(layer.rounding),
              .residual = ByteCodec(layer.residual),
              .output = ByteCodec(layer.output),
              .buffers = buffers},
             stream);
}

bool is_padded(const WindowAxis& axis) {
  return axis.pad_begin != 0 || axis.pad_end != 0;
}

}  // namespace

IntegerKernels streaming_integer_kernels(const IntegerLayer& layer) {
  IntegerKernels kernels;
  const bool pads = is_padded(layer.height) || is_padded(layer.width);
  if (!layer.output || layer.has_residual != layer.residual.has_value() ||
      !layer.activation.bounds() || layer.output_channels % kLaneFilters != 0 ||
      (pads && !layer.input_zero_is_zero)) {
    return kernels;
  }

  const auto compiled = {tiling<128, 64>(layer),    tiling<64, 128>(layer),
                         tiling<64, 64>(layer),     tiling<128, 64, 32>(layer),
                         tiling<64, 64, 32>(layer), tiling<128, 64, 16>(layer),
                         tiling<64, 64, 16>(layer)};
  for (const Tiling& each : streaming::tilings_for(in_words(layer), compiled)) {
    kernels.push_back({each.name(), std::bind_front(run, layer, each)});
  }
  return kernels;
}

}  // namespace mini_infer::cuda
