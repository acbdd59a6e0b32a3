// At precision bf16, first the steps that gain from it become BFloat16 ones. Then each tensor that
// only passes between such steps is stored in 16 bits, so nothing is ever converted on its own.

#include "kernels/cpu/conv/clipped_windows.h"
#include "kernels/cpu/narrow/layer.h"
#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/cpu/window.h"
#include "plugin_packs/common/fusion/conv.h"
#include "plugin_packs/common/fusion/linear.h"
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/cpu_low_precision/bfloat16.h"

namespace mini_infer::cpu {
namespace {

using namespace onnx_ops;
using fusion::is_convolution;
using fusion::kCpu;
using fusion::kInput;
using fusion::kWeights;
using fusion::LayerParam;
using onnx_ops::inputs_of;

// For one image, if its size is fixed.
std::optional<ConvShape> fixed_shape(Node layer) {
  Shape image = layer.input(kInput).shape();
  image[0] = 1;
  const auto input = numbers(image);
  const auto weights = numbers(layer.input(kWeights).shape());
  if (!is_convolution(layer) || !input || !weights || std::ssize(image) > kMaxWindowedRank) {
    return std::nullopt;
  }
  return conv_shape(layer.param<ConvParam>(), *input, *weights);
}

bool has_small_groups(Node layer) {
  constexpr int64_t kMaxSmallGroup = 8;  // filters, which fill half a vector
  const int64_t groups = is_convolution(layer) ? layer.param<ConvParam>().group : 1;
  return groups > 1 && layer.input(kWeights).dim(0).number() <= groups * kMaxSmallGroup;
}

// The float kernels can skip the padding and put several groups in a vector, and Winograd's large
// tiles save three quarters of the products. Vectors of bfloat16 save only half.
bool gains_from_bfloat16(Node layer) {
  if (has_small_groups(layer)) {
    return false;
  }
  const bool has_tiles = is_native(Encoding::kBFloat16Tiles);
  const std::optional<ConvShape> shape = fixed_shape(layer);
  if (shape && ClippedWindows::pay_for(*shape) &&
      ClippedWindows::share_of_work(*shape) < (has_tiles ? 0.25 : 0.5)) {
    return false;
  }
  const bool suits_winograd =
      shape && promising_algorithms(*shape).front() == ConvAlgorithm::kWinograd4;
  return has_tiles || (pairs_outrun_floats() && !suits_winograd);
}

void narrow_to_bfloat16(Node node, Patch& patch) {
  if (node.precision() != Precision::kBf16 || !gains_from_bfloat16(node)) {
    return;
  }
  LayerParam param;
  if (is_convolution(node)) {
    const auto conv = node.param<fusion::FusedConvParam>();
    static_cast<ConvParam&>(param) = conv;
    param.activation = conv.activation;
  } else {
    const auto linear = node.param<fusion::FusedLinearParam>();
    param.transposed = linear.transposed;
    param.activation = linear.activation;
  }
  const Operator op = kCpu.op(is_convolution(node) ? kBFloat16Conv : kBFloat16Linear);
  patch.replace(node.output(), patch.add_node(op, inputs_of(node), param).output());
}

void narrow_attention(Node node, Patch& patch) {
  if (node.precision() == Precision::kBf16 && node.output().dtype() == DataType::kFloat32 &&
      !node.input(fusion::kHidden)) {
    const BFloat16AttentionParam param{node.param<fusion::FusedAttentionParam>()};
    patch.replace(node.output(),
                  patch.add_node(kCpu.op(kBFloat16Attention), inputs_of(node), param).output());
  }
}

bool may_be_bfloat16(Node node, int input) {
  if (node.is(kBFloat16Attention, kCpu.domain)) {
    return input != fusion::kMask;
  }
  return (node.is(kBFloat16Conv, kCpu.domain) || node.is(kBFloat16Linear, kCpu.domain)) &&
         (input == kInput || input == fusion::kResidual);
}

bool may_be_bfloat16(Value value) {
  const auto takes_it = [&](Node reader) {
    for (int index = 0; index < reader.input_count(); ++index) {
      if (reader.input(index) == value && !may_be_bfloat16(reader, index)) {
        return false;
      }
    }
    return true;
  };
  return !value.is_graph_output() && std::ranges::all_of(value.consumers(), takes_it);
}

template <class Param>
Value add_copy(Patch& patch, Node node, const std::vector<Value>& inputs, const Param& param) {
  return patch.add_node(kCpu.op(std::string(node.op_type()).c_str()), inputs, param).output();
}

// A value keeps its type, so for now a Cast follows the writer, and another precedes each reader.
// Then they cancel. A reader that took in the writer's Cast would be blamed for the writer's nodes.
template <class Param>
void write_bfloat16(Node node, Patch& patch) {
  if (node.output().dtype() == DataType::kFloat32 && may_be_bfloat16(node.output())) {
    auto param = node.param<Param>();
    param.output.dtype = MI_BFLOAT16;
    patch.replace(node.output(),
                  Builder(patch).widen(add_copy(patch, node, inputs_of(node), param)));
  }
}

template <class Param>
void read_bfloat16(Node node, Patch& patch) {
  std::vector<Value> inputs = inputs_of(node);
  for (int index = 0; index < node.input_count(); ++index) {
    const Node cast = inputs[index].producer();
    if (cast.is("Cast") && cast.input(0).dtype() == DataType::kBFloat16 &&
        may_be_bfloat16(node, index)) {
      inputs[index] = Builder(patch).cast(inputs[index], DataType::kBFloat16);
    }
  }
  if (inputs != inputs_of(node)) {
    patch.replace(node.output(), add_copy(patch, node, inputs, node.param<Param>()));
  }
}

void cancel_casts(Node narrowing, Patch& patch) {
  const Node widening = narrowing.input(0).producer();
  if (narrowing.output().dtype() == DataType::kBFloat16 && widening.is("Cast") &&
      widening.output().dtype() == DataType::kFloat32 &&
      widening.input(0).dtype() == DataType::kBFloat16) {
    patch.replace(narrowing.output(), widening.input(0));
  }
}

constexpr int32_t kPhaseStorage = fusion::kPhaseRemainder + 1;

template <class Param>
bool store_in_bfloat16(const char* op_type) {
  add_rewrite("write_bfloat16", kCpu.domain, op_type, write_bfloat16<Param>)
      .phase(kPhaseStorage)
      .device("cpu");
  add_rewrite("read_bfloat16", kCpu.domain, op_type, read_bfloat16<Param>)
      .phase(kPhaseStorage + 1)
      .device("cpu");
  return true;
}

REGISTER_REWRITE(narrow_to_bfloat16, kCpu.domain, fusion::kFusedConv)
    .phase(fusion::kPhaseRemainder)
    .device("cpu");
REGISTER_REWRITE(narrow_to_bfloat16, kCpu.domain, fusion::kFusedLinear)
    .phase(fusion::kPhaseRemainder)
    .device("cpu");
REGISTER_REWRITE(narrow_attention, kCpu.domain, fusion::kFusedAttention)
    .phase(fusion::kPhaseRemainder)
    .device("cpu");

MINI_INFER_ON_LOAD store_in_bfloat16<LayerParam>(kBFloat16Conv);
MINI_INFER_ON_LOAD store_in_bfloat16<LayerParam>(kBFloat16Linear);
MINI_INFER_ON_LOAD store_in_bfloat16<BFloat16AttentionParam>(kBFloat16Attention);
REGISTER_REWRITE(cancel_casts, "", "Cast").phase(kPhaseStorage + 2).device("cpu");

}  // namespace
}  // namespace mini_infer::cpu
