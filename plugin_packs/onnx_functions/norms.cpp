// The rarer normalisations and poolings.
#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/onnx/normalization.h"
#include "plugin_packs/common/onnx/reduction.h"
#include "plugin_packs/common/onnx/window.h"

namespace mini_infer::onnx_ops {
namespace {

Value absolute_power(Builder& build, Value x, int64_t p) {
  const Value base = p % 2 == 0 ? x : build.op("Abs", {x});
  return p == 1 ? base : build.op("Pow", base, static_cast<double>(p));
}

Value root(Builder& build, Value x, int64_t p) {
  return p == 1   ? x
         : p == 2 ? build.op("Sqrt", {x})
                  : build.op("Pow", x, 1 / static_cast<double>(p));
}

Value lp_norm(Builder& build, Value x, int64_t p, const Integers& axes) {
  return root(build, build.reduce("ReduceSum", absolute_power(build, x, p), axes), p);
}

void decompose_lp_normalization(Node node, Builder& build) {
  const auto param = node.param<LpNormParam>();
  const Value x = build.widen(node.input(0));
  const Value norm = lp_norm(build, x, param.p, {param.axis});
  const Value divisor = build.op("Where", {build.op("Equal", norm, 0), build.like(x, 1), norm});
  build.replace(node.output(), build.op("Div", {x, divisor}));
}

struct GlobalLpPoolParam {
  int64_t p = 2;

  void fields(Fields& field) { field("p", p); }
};

void infer_global_lp_pool(ShapeContext& node, const GlobalLpPoolParam& param) {
  require_type(node, 0, TypeClass::kFloat);
  require_rank(node, 0, 2, kUnbounded);
  require(param.p > 0, "p is ", param.p, ", but must be positive");
  Shape shape = node.input(0).shape();
  std::fill(shape.begin() + 2, shape.end(), 1);
  node.set_output(0, node.input(0).dtype(), shape);
}

// The elements are divided by the largest first, so that no power overflows or vanishes.
void decompose_global_lp_pool(Node node, Builder& build) {
  const Value x = build.op("Abs", {build.widen(node.input(0))});
  const Integers pixels = axis_range(2, x.rank());
  const Value unit = build.op("Clip", {build.reduce("ReduceMax", x, pixels),
                                       build.like(x, std::numeric_limits<float>::min()),
                                       build.like(x, std::numeric_limits<float>::max())});
  const Value norm =
      lp_norm(build, build.op("Div", {x, unit}), node.param<GlobalLpPoolParam>().p, pixels);
  build.replace(node.output(), build.op("Mul", {norm, unit}));
}

// With all padding made explicit, every window is whole, and its sum is a multiple of its average.
void decompose_lp_pool(Node node, Builder& build) {
  const auto param = node.param<PoolParam>();
  Value powers = absolute_power(build, build.widen(node.input(0)), param.p);

  double window_size = 1;
  int axis = 2;
  for (const WindowAxis<Dim>& window : pool_window(param, node.input(0).shape())) {
    const Dim reached = (window.output - 1) * window.stride + window.span();
    powers = build.pad(powers, axis++, window.pad_begin, reached - window.input - window.pad_begin);
    window_size *= static_cast<double>(*window.kernel.number());
  }

  PoolParam unpadded;
  unpadded.kernel_shape = param.kernel_shape;
  unpadded.strides = param.strides;
  unpadded.dilations = param.dilations;
  const Value sums = build.op("Mul", build.op("AveragePool", {powers}, unpadded), window_size);
  build.replace(node.output(), root(build, sums, param.p));
}

void decompose_lrn(Node node, Builder& build) {
  const auto param = node.param<LrnParam>();
  const Value x = build.widen(node.input(0));
  const Dim channels = x.dim(1);

  // No neighbour is further away than there are channels.
  constexpr int64_t kFarthest = 4096;
  const int64_t before = min((param.size - 1) / 2, channels.highest());
  const int64_t after = min(param.size / 2, channels.highest());
  require(after <= kFarthest, "size is ", param.size, ", which is too large");

  const Value squares = build.pad(build.op("Mul", {x, x}), 1, before, after);
  Value sum = build.slice(squares, 1, 0, channels);
  for (int64_t shift = 1; shift <= before + after; ++shift) {
    sum = build.op("Add", {sum, build.slice(squares, 1, shift, channels)});
  }
  const Value scaled = build.op("Mul", sum, param.alpha / static_cast<double>(param.size));
  const Value divisor = build.op("Pow", build.op("Add", scaled, param.bias), param.beta);
  build.replace(node.output(), build.op("Div", {x, divisor}));
}

// The forms that kernels decline: statistics from the batch, or for each pixel.
void decompose_batch_norm(Node node, Builder& build) {
  using enum BatchNormParam::Input;
  using enum BatchNormParam::Output;
  if (is_channel_affine(node)) {
    return;
  }
  const auto param = node.param<BatchNormParam>();
  const Value x = build.widen(node.input(kData));

  // The statistics span the axes from 1 up to here, and are shared along the others.
  const int end = min(1 + node.input(kScale).rank(), x.rank());
  Shape aligned(x.rank(), 1);
  for (const int64_t axis : axis_range(1, end)) {
    aligned[axis] = x.shape()[axis];
  }
  Integers shared_axes = axis_range(end, x.rank());
  shared_axes.insert(shared_axes.begin(), 0);
  const auto given = [&](int input) {
    return build.reshape(build.cast(node.input(input), x.dtype()), aligned);
  };

  const bool trains = uses_batch_statistics(node);
  const Value mean = trains ? build.reduce("ReduceMean", x, shared_axes) : given(kMean);
  const Value centered = build.op("Sub", {x, mean});
  const Value variance =
      trains ? build.reduce("ReduceMean", build.op("Mul", {centered, centered}), shared_axes)
             : given(kVariance);
  const Value inverse_deviation =
      build.op("Reciprocal", {build.op("Sqrt", {build.op("Add", variance, param.epsilon)})});
  const Value factor = build.op("Mul", {inverse_deviation, given(kScale)});
  build.replace(node.output(kResult),
                build.op("Add", {build.op("Mul", {centered, factor}), given(kBias)}));

  if (trains) {
    const auto running = [&](int input, Value of_batch) {
      return build.op("Add", {build.op("Mul", given(input), param.momentum),
                              build.op("Mul", of_batch, 1.0 - param.momentum)});
    };
    build.replace(node.output(kRunningMean), running(kMean, mean));
    build.replace(node.output(kRunningVariance), running(kVariance, variance));
    build.replace(node.output(kBatchMean), mean);
    build.replace(node.output(kBatchInverseDeviation), inverse_deviation);
  }
}

struct MeanVarianceParam {
  std::optional<Integers> axes;
  float epsilon = 1e-9F;
  bool across_channels = false;  // These two were withdrawn in version 9.
  bool normalize_variance = true;

  void fields(Fields& field) {
    field("axes", axes);
    field("epsilon", epsilon);
    field("across_channels", across_channels);
    field("normalize_variance", normalize_variance);
  }

  Integers reduced(int rank) const {
    const Integers usual = across_channels ? Integers{0, 1, 2, 3} : Integers{0, 2, 3};
    const std::vector<int> list = axes_or_all(axes.value_or(usual), rank);
    return {list.begin(), list.end()};
  }
};

void infer_mean_variance(ShapeContext& node, const MeanVarianceParam& param) {
  require_type(node, 0, TypeClass::kFloat);
  param.reduced(node.input(0).rank());
  node.set_output(0, node.input(0));
}

void decompose_mean_variance(Node node, Builder& build) {
  const auto param = node.param<MeanVarianceParam>();
  const Value x = build.widen(node.input(0));
  const Integers axes = param.reduced(x.rank());
  const Value centered = build.op("Sub", {x, build.reduce("ReduceMean", x, axes)});
  if (!param.normalize_variance) {
    return build.replace(node.output(), centered);
  }
  const Value variance = build.reduce("ReduceMean", build.op("Mul", {centered, centered}), axes);
  const Value divisor = build.op("Add", build.op("Sqrt", {variance}), param.epsilon);
  build.replace(node.output(), build.op("Div", {centered, divisor}));
}

void decompose_hardmax(Node node, Builder& build) {
  const auto [first, last] = softmax_axes(node);
  const Shape shape = node.input(0).shape();
  const Dim length = product(shape, first, last);
  const Value lines = build.reshape(
      node.input(0), {product(shape, 0, first), length, product(shape, last, shape.size())});
  const Value winners = build.op("ArgMax", {lines}, ArgExtremumParam{.axis = 1});

  // Indices of 32 bits are compared several times as fast.
  const bool is_short = length.number().value_or(INT64_MAX) <= INT32_MAX;
  const DataType index = is_short ? DataType::kInt32 : DataType::kInt64;
  build.replace(node.output(), build.op("Equal", {build.cast(winners, index),
                                                  build.cast(build.range(length, 1), index)}));
}

REGISTER_SCHEMA("", "GlobalLpPool", infer_global_lp_pool).versions(2);
REGISTER_SCHEMA("", "MeanVarianceNormalization", infer_mean_variance);

REGISTER_DECOMPOSITION(decompose_batch_norm, "", "BatchNormalization");
REGISTER_DECOMPOSITION(decompose_global_lp_pool, "", "GlobalLpPool");
REGISTER_DECOMPOSITION(decompose_hardmax, "", "Hardmax");
REGISTER_DECOMPOSITION(decompose_lp_normalization, "", "LpNormalization");
REGISTER_DECOMPOSITION(decompose_lp_pool, "", "LpPool");
REGISTER_DECOMPOSITION(decompose_lrn, "", "LRN");
REGISTER_DECOMPOSITION(decompose_mean_variance, "", "MeanVarianceNormalization");

}  // namespace
}  // namespace mini_infer::onnx_ops
