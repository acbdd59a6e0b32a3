// How a FusedLinear or a PackedLinear becomes a DecoderLinear, and takes in its neighbours.
#include <utility>

#include "plugin_packs/common/fusion/cache_draft.h"
#include "plugin_packs/common/fusion/linear.h"
#include "plugin_packs/common/onnx/normalization.h"
#include "plugin_packs/common/onnx/packed_linear.h"
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/cuda_matmul/decoder_linear.h"

namespace mini_infer::cuda_packs {
namespace decoder_linear {

using namespace fusion;
using namespace onnx_ops;
using Param = DecoderLinearParam;

// After the layers have taken in their activations, and in the order in which they make each other
// possible: a norm has a single reader only once the projections are one.
constexpr auto kPhaseSiblings = static_cast<Phase>(kPhaseEpilogue + 1);
constexpr auto kPhaseNorms = static_cast<Phase>(kPhaseEpilogue + 2);

void check_packed_weights(ShapeContext& node, const Param& param) {
  constexpr int64_t kStep = PackedLinearParam::kDepthStep;
  const auto depth = node.input(kInput).dim(-1).number();
  require(depth && *depth > 0 && *depth % kStep == 0 && param.block_size > 0 &&
              param.block_size % kStep == 0,
          "the depth and the blocks must be multiples of ", kStep);
  require(param.bits == 2 || param.bits == 4 || param.bits == 8, "bits must be 2, 4 or 8");
  require(node.input(kWeights).dtype() == DataType::kUInt8, "packed weights must be uint8");

  for (const int index : {Param::kScales, Param::kZeroPoints}) {
    const Value numbers = node.input(index);
    require(!numbers || (numbers.is_constant() && is_float(numbers.dtype()) &&
                         product(numbers.shape())
                             .is(Dim(param.columns) * ceil_divide(*depth, param.block_size))),
            "each block must have a constant scale and zero point");
  }
}

void infer(ShapeContext& node, const Param& param) {
  require_type(node, kInput, TypeClass::kFloat);
  require_rank(node, kInput, 1, kUnbounded);
  const Value x = node.input(kInput);
  const Value norm_scale = node.input(Param::kNormScale);
  require(node.input(kWeights).is_constant() && (!norm_scale || norm_scale.is_constant()),
          "the weights and the norm's scale must be constants");
  for (const Value other : {node.input(kBias), node.input(kResidual), norm_scale}) {
    require(!other || other.dtype() == x.dtype(), "the inputs differ in type");
  }
  require(param.columns > 0, "columns must be positive");
  require(!param.is_gated || (param.columns % 2 == 0 && !node.input(kResidual)),
          "a gate needs two equal halves, and no residual");

  if (node.input(Param::kScales)) {
    check_packed_weights(node, param);
  } else {
    require_type(node, kWeights, TypeClass::kFloat);
    require_shape(
        node, kWeights,
        param.transposed ? Shape{param.columns, x.dim(-1)} : Shape{x.dim(-1), param.columns});
  }
  require_vector(node, kBias, param.columns, "column");
  require_vector(node, Param::kNormScale, x.dim(-1), "feature");

  Shape shape = x.shape();
  shape.back() = param.columns;
  node.set_multiply_adds(shape, x.dim(-1));
  shape.back() = param.is_gated ? param.columns / 2 : param.columns;
  check_epilogue(node, shape, param.activation);
  node.set_output(0, x.dtype(), shape);
}

// A FusedLinear or a DecoderLinear, as the latter.
struct Layer {
  std::vector<Value> inputs = std::vector<Value>(Param::kInputCount);
  Param param;

  bool is_packed() const { return static_cast<bool>(inputs[Param::kScales]); }

  // It only multiplies, adds its bias, and perhaps applies an activation.
  bool is_simple() const {
    return !inputs[kResidual] && !inputs[Param::kNormScale] && !param.is_gated;
  }

  bool is_projection() const { return is_simple() && !param.activation.get(); }

  Value add(Patch& patch) const {
    return patch.add_node(kCuda.op(kDecoderLinear), inputs, param).output();
  }
};

std::optional<Layer> layer_of(Node node) {
  Layer layer;
  if (node.is(kDecoderLinear, kCuda.domain)) {
    layer.param = node.param<Param>();
  } else if (node.is(kFusedLinear, kCuda.domain) && node.input(kInput).dim(-1).number() &&
             !node.output().dim(-1).is(0)) {
    const auto fused = node.param<FusedLinearParam>();
    layer.param = {.columns = *node.output().dim(-1).number(),
                   .transposed = fused.transposed,
                   .activation = fused.activation};
  } else {
    return std::nullopt;
  }

  for (int index = 0; index < node.input_count(); ++index) {
    layer.inputs[index] = node.input(index);
  }
  return layer;
}

// The layer that makes a value for one reader alone.
std::optional<Layer> private_layer(Value value) {
  return value.sole_consumer() ? layer_of(value.producer()) : std::nullopt;
}

// For each of these inputs, each column must have equally much of the same type.
bool can_join(const Layer& a, const Layer& b) {
  const auto is_alike = [&](int index) {
    const Value first = a.inputs[index];
    const Value second = b.inputs[index];
    if (!first || !second) {
      return !first && !second;
    }
    return first.dtype() == second.dtype() &&
           (product(first.shape()) * b.param.columns).is(product(second.shape()) * a.param.columns);
  };
  return a.inputs[kInput] == b.inputs[kInput] && a.param.transposed == b.param.transposed &&
         a.param.bits == b.param.bits && a.param.block_size == b.param.block_size &&
         is_alike(kWeights) && is_alike(Param::kScales) && is_alike(Param::kZeroPoints);
}

// One layer with the columns of them all, and the first one's activation.
Layer join(Patch& patch, const std::vector<Layer>& layers) {
  Layer joined = layers.front();
  const auto concatenate = [&](int index, int64_t axis) {
    std::vector<Value> parts;
    for (const Layer& layer : layers) {
      Value part = layer.inputs[index];
      if (!part) {
        part = add_filled(patch, layer.inputs[kInput].dtype(), {layer.param.columns}, 0);
      }
      parts.push_back(joined.is_packed() ? add_reshape(patch, part, {product(part.shape())})
                                         : part);
    }
    joined.inputs[index] = patch.add_node({"", "Concat", 13}, parts, ConcatParam{axis}).output();
  };

  concatenate(kWeights, joined.is_packed() || joined.param.transposed ? 0 : 1);
  for (const int index : {int{kBias}, int{Param::kScales}, int{Param::kZeroPoints}}) {
    const auto has_it = [&](const Layer& layer) { return static_cast<bool>(layer.inputs[index]); };
    if (std::ranges::any_of(layers, has_it)) {
      concatenate(index, 0);
    }
  }

  joined.param.columns = 0;
  for (const Layer& layer : layers) {
    joined.param.columns += layer.param.columns;
  }
  return joined;
}

void packed_to_decoder_linear(const Target& /*target*/, Node node, Patch& patch) {
  using Packed = PackedLinearParam;
  const auto packed = node.param<Packed>();
  if (node.input(Packed::kChoice) || packed.matrices != 1 || !packed.levels.empty()) {
    return;
  }

  Layer layer{
      .param = {.columns = packed.columns, .bits = packed.bits, .block_size = packed.block_size}};
  layer.inputs[kInput] = node.input(Packed::kData);
  layer.inputs[kWeights] = node.input(Packed::kWeights);
  layer.inputs[kBias] = node.input(Packed::kBias);
  layer.inputs[Param::kScales] = node.input(Packed::kScales);
  layer.inputs[Param::kZeroPoints] = node.input(Packed::kZeroPoints);
  patch.replace(node.output(), layer.add(patch));
}

void grow_decoder_linear(const Target& /*target*/, Node node, Patch& patch) {
  Layer layer = *layer_of(node);
  if (layer.param.is_gated) {
    return;
  }

  const Node sum = only_read_by(node.output(), "Add");
  const Value addend = other_operand(sum, node.output());
  if (!layer.inputs[kBias] && !layer.param.activation.get() && addend.is_constant() &&
      same_shape(addend.shape(), {layer.param.columns})) {
    layer.inputs[kBias] = addend;
    patch.replace(sum.output(), layer.add(patch));
  } else if (const auto grown = grow_epilogue(node, layer.param.activation)) {
    std::ranges::copy(grown->inputs, layer.inputs.begin());
    layer.param.activation = grown->activation;
    patch.replace(grown->result, layer.add(patch));
  }
}

void fuse_gate(const Target& /*target*/, Node product, Patch& patch) {
  for (const auto& [activated, factor] : both_orders(product)) {
    const auto gate = private_layer(activated);
    const auto other = private_layer(factor);
    if (gate && other && gate->is_simple() && other->is_projection() &&
        gate->param.columns == other->param.columns && can_join(*gate, *other)) {
      Layer layer = join(patch, {*gate, *other});
      layer.param.is_gated = true;
      patch.replace(product.output(), layer.add(patch));
      return;
    }
  }
}

void merge_cached_projections(const Target& target, Node attention, Patch& patch) {
  CacheDraft draft = CacheDraft::of(attention);
  std::vector<Layer> layers;
  int64_t columns = 0;
  for (const int operand : {kQuery, kKey, kValue}) {
    const auto layer = private_layer(draft.inputs[operand]);
    if (!layer || !layer->is_projection() ||
        !(layers.empty() || can_join(layers.front(), *layer))) {
      return;
    }
    layers.push_back(*layer);
    draft.param.offsets[operand] += std::exchange(columns, columns + layer->param.columns);
  }

  std::fill_n(draft.inputs.begin(), layers.size(), join(patch, layers).add(patch));
  draft.replace(target, patch, attention);
}

void take_in_norm(const Target& /*target*/, Node norm, Patch& patch) {
  const Value x = norm.input(0);
  const Value scale = norm.input(1);
  const auto param = norm.param<LayerNormParam>();
  const Node reader = norm.output().sole_consumer();
  auto layer = layer_of(reader);
  if (!layer || layer->inputs[Param::kNormScale] || layer->inputs[kInput] != norm.output() ||
      !only_first_output_is_used(norm) || normalize_axis(param.axis, x.rank()) != x.rank() - 1 ||
      !scale.is_constant() || !same_shape(scale.shape(), {x.dim(-1)}) ||
      scale.dtype() != x.dtype()) {
    return;
  }

  layer->inputs[kInput] = x;
  layer->inputs[Param::kNormScale] = scale;
  layer->param.epsilon = param.epsilon;
  patch.replace(reader.output(), layer->add(patch));
}

}  // namespace decoder_linear

sdk::Schema& register_decoder_linear() {
  using namespace decoder_linear;
  add_rewrite(kCuda, kPhaseEpilogue, "packed_to_decoder_linear", kStockDomain, kPackedLinear.type,
              packed_to_decoder_linear);
  add_rewrite(kCuda, kPhaseEpilogue, "grow_decoder_linear", kCuda.domain, kDecoderLinear,
              grow_decoder_linear);
  add_rewrite(kCuda, kPhaseSiblings, "fuse_gate", "", "Mul", fuse_gate);
  add_rewrite(kCuda, kPhaseSiblings, "merge_cached_projections", kCuda.domain, kCachedAttention,
              merge_cached_projections);
  add_rewrite(kCuda, kPhaseNorms, "take_in_norm", "", "RMSNormalization", take_in_norm);

  // What is too large for 16 bits must reach the norm as it is.
  return add_schema(kCuda.domain, kDecoderLinear, infer)
      .inputs(2, Param::kInputCount)
      .carries_range();
}

}  // namespace mini_infer::cuda_packs
