// A BatchNormalization that no layer has absorbed becomes arithmetic, which a formula can.
#include "plugin_packs/common/expression/grouping.h"
#include "plugin_packs/common/onnx/normalization.h"
#include "plugin_packs/common/onnx/patterns.h"

namespace mini_infer::expression {
namespace {

void spell_batch_norm(sdk::Node node, sdk::Patch& patch) {
  using Param = onnx_ops::BatchNormParam;
  sdk::Value result = node.input(Param::kData);
  if (!onnx_ops::is_channel_affine(node) || result.rank() < 2) {
    return;
  }
  std::vector<std::vector<double>> inputs(Param::kVariance + 1);
  for (int index = Param::kScale; index <= Param::kVariance; ++index) {
    if (!node.input(index).is_constant()) {
      return;
    }
    inputs[index] = node.input(index).constant().to_vector<double>();
  }

  const float epsilon = node.param<Param>().epsilon;
  std::vector<double>& gains = inputs[Param::kScale];
  for (size_t channel = 0; channel < gains.size(); ++channel) {
    gains[channel] /= std::sqrt(inputs[Param::kVariance][channel] + epsilon);
  }

  const DataType type = result.dtype();
  Integers dims(result.rank() - 1, 1);
  dims[0] = std::ssize(gains);
  for (const auto& step : {std::pair("Sub", Param::kMean), std::pair("Mul", Param::kScale),
                           std::pair("Add", Param::kBias)}) {
    const sdk::Value constant = patch.add_constant(type, dims, [&](void* data) {
      sdk::TypeList<float, double, sdk::Half, sdk::BFloat16>::visit(
          type, [&]<class T>(sdk::TypeTag<T>) {
            std::ranges::transform(inputs[step.second], static_cast<T*>(data),
                                   [](double value) { return static_cast<T>(value); });
          });
    });
    result = patch.add_node({"", step.first, 14}, {result, constant}).output();
  }
  patch.replace(node.output(), result);
}

}  // namespace

void register_batch_norm_spelling(const fusion::Target& target) {
  sdk::add_rewrite("spell_batch_norm", "", "BatchNormalization", spell_batch_norm)
      .phase(kPhaseFormulas - 1)
      .device(target.device);
}

}  // namespace mini_infer::expression
