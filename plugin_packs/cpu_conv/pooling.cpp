// MaxPool, AveragePool and their global forms. Doubles and indices are not vectorised.

#include "kernels/cpu/pooling.h"

#include <span>

#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/common/cpu/window.h"

namespace mini_infer::cpu {
namespace {

// Where a planar kernel is scalar, converting the layout there and back is cheaper.
constexpr float kScalarCost = 4;
constexpr float kPlanarVectorCost = 0.5;

// A planar kernel needs so many pixels in vectors for each one that it takes alone.
constexpr int64_t kMinPlanarRun = 32;

constexpr int kIndices = 1;

bool can_vectorize(const sdk::Formats& formats) {
  return formats.dtype() != sdk::DataType::kFloat64 && !formats.node().output(kIndices);
}

template <class T>
void pool(const sdk::Call& call, const PoolShape& shape) {
  const T* input = call.input(0).data<T>();
  T* output = call.output().data<T>();
  if (call.input(0).layout() == sdk::kChannelsLast) {
    if constexpr (std::is_same_v<T, float>) {
      return pool_channels_last(shape, input, output, parallel_of(call));
    } else {
      return max_pool_bytes_channels_last(shape, input, std::is_signed_v<T>, output,
                                          parallel_of(call));
    }
  }
  if constexpr (std::is_same_v<T, float>) {
    if (!call.has_output(kIndices)) {
      return pool_planar(shape, input, output, parallel_of(call));
    }
  }
  if constexpr (std::is_same_v<T, double>) {
    if (shape.kind != PoolKind::kMax) {
      return average_pool_planar(shape, input, output, parallel_of(call));
    }
  }
  int64_t* indices = call.has_output(kIndices) ? call.output(kIndices).data<int64_t>() : nullptr;
  max_pool_planar(shape, input, output, indices, parallel_of(call));
}

void make_indices_column_major(const Window& window, const sdk::OutputTensor& tensor) {
  const auto& [depth, height, width] = window;
  for (int64_t& index : std::span(tensor.data<int64_t>(), tensor.size())) {
    if (index >= 0) {
      const int64_t pixel = index % window.input_pixels();
      const int64_t z = pixel / width.input / height.input;
      const int64_t y = pixel / width.input % height.input;
      const int64_t x = pixel % width.input;
      index += (x * height.input + y) * depth.input + z - pixel;
    }
  }
}

template <PoolKind kKind>
struct SlidingPool : sdk::CPUPlugin<SlidingPool<kKind>, onnx_ops::PoolParam> {
  using Types =
      std::conditional_t<kKind == PoolKind::kMax, sdk::TypeList<float, double, int8_t, uint8_t>,
                         sdk::TypeList<float, double>>;

  bool accept(sdk::Node node) const { return node.input(0).rank() <= kMaxWindowedRank; }

  void formats(sdk::Formats& formats) const {
    if (can_vectorize(formats)) {
      formats.add(sdk::kChannelsLast);
    }
    formats.add().cost(has_long_runs(formats) ? kPlanarVectorCost : kScalarCost);
  }

  bool has_long_runs(const sdk::Formats& formats) const {
    const onnx_ops::PoolParam& param = this->param();
    const sdk::Value input = formats.node().input(0);
    const auto last_of = [](const auto& sizes) { return sizes.empty() ? 1 : sizes.back(); };
    const int64_t border = (last_of(param.kernel_shape) - 1) * last_of(param.dilations);
    const int64_t width = input.dim(input.rank() - 1).number().value_or(0);
    return can_vectorize(formats) && formats.dtype() == sdk::DataType::kFloat32 &&
           last_of(param.strides) == 1 && width / kMinPlanarRun >= std::max<int64_t>(border, 1);
  }

  PoolShape configure(const sdk::Setup& setup) const {
    const std::vector<int64_t> input = setup.input(0).dims().to_vector();
    const bool counts_padding = kKind == PoolKind::kAverage && this->param().count_include_pad;
    return {counts_padding ? PoolKind::kAverageWithPadding : kKind, input[0], input[1],
            to_kernel_window(onnx_ops::pool_window(this->param(), input))};
  }

  template <class T>
  void enqueue(const sdk::Call& call, const PoolShape& shape) const {
    pool<T>(call, shape);
    if (call.has_output(kIndices) && this->param().storage_order) {
      make_indices_column_major(shape.window, call.output(kIndices));
    }
  }
};

template <PoolKind kKind>
struct GlobalPool : sdk::SimpleCPUPlugin<GlobalPool<kKind>> {
  using Types = sdk::TypeList<float, double>;

  void formats(sdk::Formats& formats) const {
    if (can_vectorize(formats)) {
      // An output of one pixel is the same in both layouts.
      formats.add(sdk::kChannelsLast);
      formats.add(sdk::kChannelsLast).output(0, sdk::kLinear);
    }

    const sdk::Value input = formats.node().input(0);
    const int64_t pixels = product(input.shape(), 2, input.rank()).number().value_or(0);
    const bool is_vectorized =
        kKind == PoolKind::kAverage && can_vectorize(formats) && pixels >= 2 * kMinPlanarRun;
    formats.add().cost(is_vectorized ? kPlanarVectorCost : kScalarCost);
  }

  template <class T>
  void enqueue(const sdk::Call& call) const {
    const sdk::Tensor input = call.input(0);
    const int64_t pixels = input.size(2, input.rank());
    if constexpr (kKind == PoolKind::kAverage && std::is_same_v<T, float>) {
      if (input.layout() != sdk::kChannelsLast) {
        return average_planes(input.data<T>(), input.size(0, 2), pixels, call.output().data<T>(),
                              parallel_of(call));
      }
    }
    pool<T>(call,
            {kKind, input.dim(0), input.dim(1), {.width = {.input = pixels, .kernel = pixels}}});
  }
};

REGISTER_PLUGIN(SlidingPool<PoolKind::kMax>, "", "MaxPool");
REGISTER_PLUGIN(SlidingPool<PoolKind::kAverage>, "", "AveragePool");
REGISTER_PLUGIN(GlobalPool<PoolKind::kMax>, "", "GlobalMaxPool");
REGISTER_PLUGIN(GlobalPool<PoolKind::kAverage>, "", "GlobalAveragePool");

}  // namespace
}  // namespace mini_infer::cpu
