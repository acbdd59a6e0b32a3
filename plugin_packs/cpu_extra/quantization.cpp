// QuantizeLinear and DequantizeLinear, as elementwise operators on (x, scale, zero_point).
#include "plugin_packs/common/onnx/quantization.h"

#include "plugin_packs/cpu_extra/workspace.h"

namespace mini_infer::cpu_packs {
namespace {

class LinearQuantization : public ComputingPlugin<LinearQuantization, QuantizeParam> {
 public:
  using enum QuantizeParam::Input;

  struct State {
    StridedLoop loop;

    // With blocks, the scales and zero points are first spread out to the input's shape.
    Integers block_of_index;
    std::array<int64_t, 3> spread_at{};
  };

  bool accept(Node node) {
    const DataType x = node.input(kData).dtype();
    const DataType scale = node.input(kScale).dtype();
    const DataType precision = param().precision != 0 ? type_from_code(param().precision)
                               : x == scale           ? scale
                                                      : DataType::kFloat32;
    const bool quantizes = node.is("QuantizeLinear");
    kernel_ = quantizes
                  ? cpu::quantize_kernel(scalar_type(node.output().dtype()), scalar_type(precision))
                  : cpu::dequantize_kernel(scalar_type(x));

    const Value real = quantizes ? node.input(kData) : node.output();
    return kernel_ && computed_type(real) == ScalarType::kFloat32 &&
           computed_type(node.input(kScale)) == ScalarType::kFloat32;
  }

  void formats(Formats& formats) const {
    add_formats(formats, {.computes = true, .any_layout = param().block_size == 0});
  }

  State configure(const Setup& setup) const {
    const Tensor x = setup.input(kData);
    const bool has_blocks = param().block_size > 0;
    const bool has_axis = has_blocks || setup.input(kScale).size() != 1;
    const AxisView view = has_axis ? view_along(x, param().axis) : AxisView{.inner = x.size()};

    std::vector<LoopAxis> axes;
    for (const auto& [size, stride, of_scale] :
         {std::array<int64_t, 3>{view.outer, view.length * view.inner, 0},
          {view.length, view.inner, 1},
          {view.inner, 1, 0}}) {
      const int64_t step = has_blocks ? stride : of_scale;
      axes.push_back({size, {stride, stride, step, setup.has_input(kZeroPoint) ? step : 0}});
    }

    State state{StridedLoop(axes)};
    if (has_blocks) {
      for (int64_t index = 0; index < view.length; ++index) {
        state.block_of_index.push_back(index / param().block_size);
      }
      WorkspacePlan workspace;
      for (const int input : {kScale, kZeroPoint}) {
        state.spread_at[input] = workspace.add(x.size() * kernel_.element_bytes[input + 1]);
      }
      workspace.reserve(setup);
    }
    return state;
  }

  void enqueue(const Call& call, const State& state) const {
    const Element zero;
    cpu::map_elements(kernel_, state.loop,
                      {call.input(kData).raw(), setting(call, state, kScale),
                       call.has_input(kZeroPoint) ? setting(call, state, kZeroPoint) : zero.bytes},
                      call.output().raw(), parallel_of(call));
  }

 private:
  const void* setting(const Call& call, const State& state, int input) const {
    const Tensor given = call.input(input);
    if (param().block_size == 0) {
      return given.raw();
    }
    const AxisSplit blocks = split_at(given, param().axis);
    void* spread = workspace_at(call, state.spread_at[input]);
    cpu::gather_slices({blocks.outer, blocks.length, blocks.inner * element_bytes(given),
                        state.block_of_index.data(), std::ssize(state.block_of_index)},
                       given.raw(), spread, parallel_of(call));
    return spread;
  }

  cpu::RowKernel kernel_;
};

MINI_INFER_ON_LOAD add_plugins<LinearQuantization>({"QuantizeLinear", "DequantizeLinear"});

}  // namespace
}  // namespace mini_infer::cpu_packs
