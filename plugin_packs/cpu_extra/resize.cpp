// Resize and Upsample, as one pass for each axis that changes.
#include "plugin_packs/common/onnx/resize.h"

#include "kernels/cpu/basic/resample.h"
#include "plugin_packs/common/cpu/plugin.h"

namespace mini_infer::cpu_packs {
namespace {

struct ResizePass {
  int axis = 0;
  AxisView input;
  int64_t output_length = 0;
  ResizeTaps taps;
};

// Axes shrink first and grow last. The innermost is the slowest to resample, so it meets the tensor
// at its smallest.
std::vector<int> pass_order(const Tensor& x, const std::vector<ResizeAxis>& axes) {
  std::vector<int> shrinking;
  std::vector<int> growing;
  for (const int axis : memory_order(x)) {
    if (axes[axis].changes()) {
      (axes[axis].output < axes[axis].input ? shrinking : growing).push_back(axis);
    }
  }
  shrinking.insert(shrinking.end(), growing.rbegin(), growing.rend());
  return shrinking;
}

std::vector<ResizePass> resize_passes(const Resizing& resizing, const Call& call) {
  const Tensor x = call.input(0);
  const std::vector<ResizeAxis> axes = resize_axes(resizing, call);
  Integers dims = x.dims().to_vector();

  std::vector<ResizePass> passes;
  for (const int axis : pass_order(x, axes)) {
    AxisView view{.length = dims[axis]};
    bool is_inner = false;
    for (const int other : memory_order(x)) {
      (is_inner ? view.inner : view.outer) *= other == axis ? 1 : dims[other];
      is_inner = is_inner || other == axis;
    }
    dims[axis] = axes[axis].output;
    passes.push_back({axis, view, dims[axis], resize_taps(resizing, axes[axis])});
  }
  return passes;
}

class Resize : public ComputingPlugin<Resize> {
 public:
  static constexpr bool kAnyLayout = true;
  static constexpr int kFirstSetting = 1;

  struct State {
    std::vector<ResizePass> passes;
    int64_t buffer_bytes = 0;  // The workspace is two such buffers, which the passes use in turn.
  };

  bool accept(Node node) {
    resizing_ = Resizing(node);
    fixed_by_shapes_ = fixed_by_shapes(node, 1);
    rounds_ = resizing_.mode != ResizeMode::kNearest && !is_float(node.output().dtype());
    type_ = rounds_ ? ScalarType::kFloat64 : computed_type(node.output());
    return true;
  }

  State configure(const Setup& setup) const {
    State state;
    int64_t largest =
        fixed_by_shapes_ && !rounds_ ? 0 : max(setup.input(0).size(), setup.output().size());
    if (fixed_by_shapes_) {
      state.passes = resize_passes(resizing_, setup);
    }
    for (size_t i = 1; i < state.passes.size(); ++i) {
      const AxisView& view = state.passes[i].input;
      largest = max(largest, view.outer * view.length * view.inner);
    }
    state.buffer_bytes = largest * cpu::bytes_of(type_);
    setup.reserve_workspace((rounds_ || state.passes.size() != 2 ? 2 : 1) * state.buffer_bytes);
    return state;
  }

  void enqueue(const Call& call, State& state) const {
    if (!fixed_by_shapes_) {
      state.passes = resize_passes(resizing_, call);
    }
    if (state.passes.empty()) {
      return copy_input_to_output(call);
    }

    const void* source = call.input(0).raw();
    void* spare = call.workspace();
    void* used = advance(spare, state.buffer_bytes);
    if (rounds_) {
      cast_elements(call, call.input(0), type_, used);
      source = used;
    }
    for (const ResizePass& pass : state.passes) {
      const bool is_final = &pass == &state.passes.back() && !rounds_;
      run_pass(call, pass, source, is_final ? call.output().raw() : spare);
      std::swap(spare, used);
      source = used;
    }

    if (rounds_) {
      const OutputTensor y = call.output();
      cpu::round_into(static_cast<double*>(used), y.size(), scalar_type(y), y.raw(),
                      parallel_of(call));
    }
    for (const ResizePass& pass : state.passes) {
      extrapolate(call, pass);
    }
  }

 private:
  void run_pass(const Call& call, const ResizePass& pass, const void* source, void* target) const {
    const ResizeTaps& taps = pass.taps;
    const cpu::Resampling resampling{pass.input, pass.output_length, taps.count,
                                     taps.indices.data(), taps.weights.data()};
    if (resizing_.mode == ResizeMode::kNearest) {
      cpu::gather_slices(
          {pass.input.outer, pass.input.length, pass.input.inner * cpu::bytes_of(type_),
           taps.indices.data(), pass.output_length},
          source, target, parallel_of(call));
    } else if (type_ == ScalarType::kFloat32) {
      cpu::resample(resampling, static_cast<const float*>(source), static_cast<float*>(target),
                    parallel_of(call));
    } else {
      cpu::resample(resampling, static_cast<const double*>(source), static_cast<double*>(target),
                    parallel_of(call));
    }
  }

  void extrapolate(const Call& call, const ResizePass& pass) const {
    const OutputTensor y = call.output();
    const AxisView view = view_along(y, pass.axis);
    for (const int64_t index : pass.taps.outside) {
      const Element value = Element::of(resizing_.param.extrapolation_value, scalar_type(y));
      cpu::copy_strided(StridedLoop({{view.outer, {view.length * view.inner}}, {view.inner, {1}}}),
                        element_bytes(y), value.bytes,
                        advance(y.raw(), index * view.inner * element_bytes(y)), parallel_of(call));
    }
  }

  Resizing resizing_;
  ScalarType type_ = ScalarType::kFloat32;
  bool fixed_by_shapes_ = false;
  bool rounds_ = false;
};

MINI_INFER_ON_LOAD add_plugins<Resize>({"Resize", "Upsample"});

}  // namespace
}  // namespace mini_infer::cpu_packs
