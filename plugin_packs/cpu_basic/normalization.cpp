// The normalisations, and Softmax.
#include "plugin_packs/common/onnx/normalization.h"

#include <cmath>

#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/common/fusion/add_layer_norm.h"

namespace mini_infer::cpu_packs {
namespace {

class Softmax : public RealPlugin<Softmax> {
 public:
  bool accept(Node node) {
    axes_ = softmax_axes(node);
    logarithm_ = node.is("LogSoftmax");
    return true;
  }

  void formats(Formats& formats) const {
    formats.add();
    if (has_one_axis()) {
      formats.add(kChannelsLast);
    }
  }

  static void configure(const Setup& setup) { setup.offer_in_place(); }

  template <class T>
  void enqueue(const Call& call) const {
    const Tensor x = call.input(0);
    const AxisView view =
        has_one_axis() ? view_along(x, axes_.first) : view_of(split_at(x, axes_.first, axes_.last));
    cpu::softmax(view, logarithm_, x.data<T>(), call.output().data<T>(), parallel_of(call));
  }

 private:
  bool has_one_axis() const { return axes_.last == axes_.first + 1; }

  SoftmaxAxes axes_;
  bool logarithm_ = false;
};

MINI_INFER_ON_LOAD add_plugins<Softmax>({"Softmax", "LogSoftmax"});

// LayerNormalization and RMSNormalization.
class LayerNorm : public ComputingPlugin<LayerNorm, LayerNormParam> {
 public:
  enum Input { kData, kScale, kBias };
  enum Output { kResult, kMean, kInverseDeviation };

  bool accept(Node node) {
    centered_ = node.is("LayerNormalization");
    return has_one_computed_type(node);
  }

  void configure(const Setup& setup) const {
    if (has_row_shape(setup, kScale) && has_row_shape(setup, kBias)) {
      setup.offer_in_place();
    }
    if (gives_statistics(setup)) {
      setup.reserve_workspace(2 * param().split(setup.input(kData)).outer * sizeof(double));
    }
  }

  void enqueue(const Call& call) const {
    if (call.input(kData).dtype() == DataType::kFloat32) {
      normalize<float>(call);
    } else {
      normalize<double>(call);
    }
  }

 private:
  static bool gives_statistics(const Call& call) {
    return call.has_output(kMean) || call.has_output(kInverseDeviation);
  }

  // Whether the kernel can apply this input itself. One that is left out counts too.
  bool has_row_shape(const Call& call, int input) const {
    if (!call.has_input(input)) {
      return true;
    }
    const Tensor x = call.input(kData);
    const Tensor weights = call.input(input);
    const int leading = weights.rank() - (x.rank() - normalize_axis(param().axis, x.rank()));
    return weights.size() == param().split(x).length && weights.size(0, leading) == 1;
  }

  template <class T>
  void normalize(const Call& call) const {
    const AxisSplit rows = param().split(call.input(kData));
    const bool in_one_pass = has_row_shape(call, kScale) && has_row_shape(call, kBias);
    T* statistics = gives_statistics(call) ? call.workspace<T>() : nullptr;

    cpu::normalize_rows(
        cpu::RowNorm<T>{.rows = rows.outer,
                        .length = rows.length,
                        .epsilon = param().epsilon,
                        .centered = centered_,
                        .input = call.input(kData).data<T>(),
                        .output = call.output().data<T>(),
                        .scale = in_one_pass ? optional_input<T>(call, kScale) : nullptr,
                        .bias = in_one_pass ? optional_input<T>(call, kBias) : nullptr,
                        .means = statistics,
                        .inverse_deviations = statistics ? statistics + rows.outer : nullptr},
        parallel_of(call));

    if (!in_one_pass) {
      apply(call, ElementOp::kMultiply, kScale);
      apply(call, ElementOp::kAdd, kBias);
    }
    for (const int index : {kMean, kInverseDeviation}) {
      if (call.has_output(index)) {
        cpu::cast_kernel(scalar_type(call.output()), scalar_type(call.output(index)))(
            call.output(index).raw(), rows.outer, statistics + (index - kMean) * rows.outer);
      }
    }
  }

  static void apply(const Call& call, ElementOp op, int input) {
    if (call.has_input(input)) {
      const OutputTensor y = call.output();
      cpu::map_elements(cpu::find_kernel(op, scalar_type(y)),
                        broadcast_loop(y, {y, call.input(input)}),
                        {y.raw(), call.input(input).raw()}, y.raw(), parallel_of(call));
    }
  }

  bool centered_ = true;
};

MINI_INFER_ON_LOAD add_plugins<LayerNorm>({"LayerNormalization", "RMSNormalization"});

struct AddLayerNorm : CPUPlugin<AddLayerNorm, fusion::AddLayerNormParam> {
  enum Input { kData, kResidual, kScale, kBias };
  static constexpr int kSum = 1;

  static void configure(const Setup& setup) {
    setup.offer_in_place(kData);
    setup.offer_in_place(kResidual, setup.has_output(kSum) ? kSum : 0);
  }

  void enqueue(const Call& call) const {
    const Tensor x = call.input(kData);
    cpu::normalize_rows(cpu::RowNorm<float>{.rows = x.size(0, x.rank() - 1),
                                            .length = x.dim(-1),
                                            .epsilon = param().epsilon,
                                            .input = x.data<float>(),
                                            .output = call.output().data<float>(),
                                            .residual = call.input(kResidual).data<float>(),
                                            .scale = call.input(kScale).data<float>(),
                                            .bias = optional_input<float>(call, kBias),
                                            .sum = optional_output<float>(call, kSum)},
                        parallel_of(call));
  }
};

MINI_INFER_ON_LOAD fusion::register_add_layer_norm(fusion::kCpu);
REGISTER_PLUGIN(AddLayerNorm, fusion::kCpu.domain, fusion::kAddLayerNorm);

// GroupNormalization, and InstanceNormalization, which has a group for each channel.
class GroupNorm : public RealPlugin<GroupNorm, InstanceNormParam> {
 public:
  bool accept(Node node) {
    if (node.is("GroupNormalization")) {
      groups_ = node.param<GroupNormParam>().num_groups;
    }
    return true;
  }

  static void configure(const Setup& setup) { setup.offer_in_place(); }

  template <class T>
  void enqueue(const Call& call) const {
    const Tensor x = call.input(0);
    const int64_t rows = x.dim(0) * groups_.value_or(x.dim(1));
    const int64_t scales = call.input(1).size();
    cpu::normalize_rows(cpu::RowNorm<T>{.rows = rows,
                                        .length = x.size() / rows,
                                        .epsilon = param().epsilon,
                                        .input = x.data<T>(),
                                        .output = call.output().data<T>(),
                                        .scale = call.input(1).data<T>(),
                                        .bias = call.input(2).data<T>(),
                                        .channels = scales,
                                        .channel_length = x.size(1, x.rank()) / scales},
                        parallel_of(call));
  }

 private:
  std::optional<int64_t> groups_;
};

MINI_INFER_ON_LOAD add_plugins<GroupNorm>({"GroupNormalization", "InstanceNormalization"});

// One that no convolution has absorbed: x * factor + shift, for each channel.
class BatchNorm : public ComputingPlugin<BatchNorm, BatchNormParam> {
 public:
  static constexpr bool kAnyLayout = true;

  static bool accept(Node node) { return is_channel_affine(node) && has_one_computed_type(node); }

  static StridedLoop configure(const Setup& setup) {
    const Tensor x = setup.input(0);
    setup.offer_in_place();
    setup.reserve_workspace(2 * setup.input(BatchNormParam::kScale).bytes());

    const AxisView view = x.rank() > 1 ? view_along(x, 1) : AxisView{.inner = x.size()};
    const int64_t block = view.length * view.inner;
    return StridedLoop({{view.outer, {block, block}},
                        {view.length, {view.inner, view.inner, 1, 1}},
                        {view.inner, {1, 1}}});
  }

  void enqueue(const Call& call, const StridedLoop& loop) const {
    if (call.input(0).dtype() == DataType::kFloat32) {
      normalize<float>(call, loop);
    } else {
      normalize<double>(call, loop);
    }
  }

 private:
  template <class T>
  void normalize(const Call& call, const StridedLoop& loop) const {
    const int64_t channels = call.input(BatchNormParam::kScale).size();
    const T* scale = call.input(BatchNormParam::kScale).data<T>();
    const T* bias = call.input(BatchNormParam::kBias).data<T>();
    const T* mean = call.input(BatchNormParam::kMean).data<T>();
    const T* variance = call.input(BatchNormParam::kVariance).data<T>();

    T* factors = call.workspace<T>();
    T* shifts = factors + channels;
    for (int64_t channel = 0; channel < channels; ++channel) {
      factors[channel] = scale[channel] / std::sqrt(variance[channel] + param().epsilon);
      shifts[channel] = bias[channel] - mean[channel] * factors[channel];
    }
    cpu::map_elements(cpu::find_kernel(ElementOp::kMultiplyAdd, scalar_type(call.output())), loop,
                      {call.input(0).raw(), factors, shifts}, call.output().raw(),
                      parallel_of(call));
  }
};

REGISTER_PLUGIN(BatchNorm, "", "BatchNormalization");

}  // namespace
}  // namespace mini_infer::cpu_packs
