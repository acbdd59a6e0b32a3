// Normalisations that take in the sum before them.
#include "plugin_packs/common/onnx/normalization.h"
#include "plugin_packs/microsoft_ops/translation.h"

namespace mini_infer::microsoft_ops {
namespace {

// The simplified form divides by the root mean square, and has no beta: its bias is input 3.
struct SkipNormParam {
  enum Input { kData, kSkip, kGamma, kBeta, kBias };
  enum Output { kResult, kMean, kInverseDeviation, kSum };

  float epsilon = 1e-12F;

  void fields(Fields& field) { field("epsilon", epsilon); }
};

void infer_skip_norm(ShapeContext& node, const SkipNormParam& /*param*/) {
  using enum SkipNormParam::Output;
  require_rank(node, SkipNormParam::kData, 1, kUnbounded);
  infer_like_first_input(node);

  const Value x = node.input(SkipNormParam::kData);
  Shape rows = x.shape();
  rows.back() = 1;
  node.set_output(kMean, DataType::kFloat32, rows);
  node.set_output(kInverseDeviation, DataType::kFloat32, rows);
  node.set_output(kSum, x);
}

void replace_statistics(Node node, Builder& build, Value sum, bool is_centred) {
  using enum SkipNormParam::Output;
  if (!node.output(kMean) && !node.output(kInverseDeviation)) {
    return;
  }

  const Value x = build.widen(sum);
  Value mean = build.reduce("ReduceMean", x, {-1});
  if (!is_centred) {
    mean = build.expand(build.like(x, 0), mean.shape());
  }
  const Value centred = build.op("Sub", {x, mean});
  const Value variance = build.reduce("ReduceMean", build.op("Mul", {centred, centred}), {-1});
  const Value softened = build.op("Add", variance, node.param<SkipNormParam>().epsilon);

  build.replace(node.output(kMean), mean);
  build.replace(node.output(kInverseDeviation),
                build.op("Reciprocal", {build.op("Sqrt", {softened})}));
}

void translate_skip_norm(Node node, Builder& build) {
  using enum SkipNormParam::Input;
  const bool is_centred = node.is("SkipLayerNormalization", kDomain);
  const LayerNormParam param{.epsilon = node.param<SkipNormParam>().epsilon};

  // The bias goes first, so that the product before it can take it in.
  const Value biased = build.add(node.input(kData), node.input(is_centred ? kBias : kBeta));
  const Value sum = build.reshape(build.add(biased, node.input(kSkip)), node.output().shape());

  const Value result = is_centred ? build.op("LayerNormalization",
                                             {sum, node.input(kGamma), node.input(kBeta)}, param)
                                  : build.op("RMSNormalization", {sum, node.input(kGamma)}, param);
  build.replace(node.output(), result);
  build.replace(node.output(SkipNormParam::kSum), sum);
  replace_statistics(node, build, sum, is_centred);
}

// Only SkipGroupNorm has the last two inputs, and the sum as an output.
struct ActivatedGroupNormParam {
  enum Input { kData, kGamma, kBeta, kSkip, kBias };
  enum Output { kResult, kSum };

  int64_t groups = 1;
  float epsilon = 1e-5F;
  bool swish = false;
  bool channels_last = true;

  void fields(Fields& field) {
    field.required("groups", groups);
    field.required("activation", swish);
    field("epsilon", epsilon);
    field("channels_last", channels_last);
  }
};

void infer_group_norm(ShapeContext& node, const ActivatedGroupNormParam& /*param*/) {
  require_rank(node, ActivatedGroupNormParam::kData, 4);
  infer_like_first_input(node);
  node.set_output(ActivatedGroupNormParam::kSum, node.input(ActivatedGroupNormParam::kData));
}

void translate_group_norm(Node node, Builder& build) {
  using enum ActivatedGroupNormParam::Input;
  const auto param = node.param<ActivatedGroupNormParam>();
  const ChannelOrder order(node.input(kData), param.channels_last);

  Value x = order.to_standard(build, node.input(kData));
  if (const Value bias = node.input(kBias)) {
    x = build.add(x, build.reshape(bias, {x.dim(1), 1, 1}));
  }
  if (const Value skip = node.input(kSkip)) {
    x = build.add(x, skip.rank() == 4 ? order.to_standard(build, skip)
                                      : build.reshape(skip, {x.dim(0), x.dim(1), 1, 1}));
  }
  build.replace(node.output(ActivatedGroupNormParam::kSum), order.from_standard(build, x));

  // Gamma and beta may be float32 beside float16 data.
  const Value gamma = build.cast(node.input(kGamma), x.dtype());
  const Value beta = build.cast(node.input(kBeta), x.dtype());
  const Value y =
      build.op("GroupNormalization", {x, gamma, beta}, GroupNormParam{param.groups, param.epsilon});
  build.replace(node.output(),
                order.from_standard(build, param.swish ? build.op("Swish", {y}) : y));
}

REGISTER_OPERATOR("SkipLayerNormalization", infer_skip_norm, translate_skip_norm)
    .inputs(3, 5)
    .outputs(1, 4)
    .carries_range();
REGISTER_OPERATOR("SkipSimplifiedLayerNormalization", infer_skip_norm, translate_skip_norm)
    .inputs(3, 4)
    .outputs(1, 4)
    .carries_range();
REGISTER_OPERATOR("GroupNorm", infer_group_norm, translate_group_norm).inputs(3).carries_range();
REGISTER_OPERATOR("SkipGroupNorm", infer_group_norm, translate_group_norm)
    .inputs(4, 5)
    .outputs(1, 2)
    .carries_range();

}  // namespace
}  // namespace mini_infer::microsoft_ops
