// Elementwise operators on floats, alone or fused into chains that make one pass over memory.
#include "plugin_packs/common/fusion/target.h"
#include "plugin_packs/common/onnx/normalization.h"
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/cuda_basic/chain.h"
#include "plugin_packs/cuda_basic/elementwise_plugin.h"

namespace mini_infer::cuda_packs {
namespace {

// After the other fusions have taken their activations and residuals.
constexpr int32_t kPhaseChains = fusion::kPhaseLeftovers + 10;

class Formula : public Elementwise<Formula> {
 public:
  using Types = Floats;

  bool accept(Node node) {
    const std::optional<Chain> chain = Chain::of(node);
    if (!chain) {
      return false;
    }
    for (const Value input : chain->inputs) {
      ports_.push_back(0);
      while (node.input(ports_.back()) != input) {
        ++ports_.back();
      }
    }
    // Where the model has fp32, a number such as a mask's -1e12 must stay finite.
    const bool is_wide = node.output().dtype() == DataType::kFloat32;
    formula_ = {chain->steps, is_wide ? cuda::Overflow::kSaturate : cuda::Overflow::kInfinity};
    return true;
  }

  template <class T>
  void enqueue(const Call& call) const {
    run(call);
  }

 private:
  void run(const Call& call) const {
    const OutputTensor y = call.output();
    const MemoryOrder order(y);
    std::vector<cuda::Operand> inputs;
    inputs.reserve(ports_.size());
    for (const int port : ports_) {
      inputs.push_back(order.operand(call.input(port)));
    }
    cuda::evaluate(formula_, type_of(y), order.shape(), inputs, y.raw(), get_cuda_stream(call));
  }

  cuda::Formula formula_;
  std::vector<int> ports_;  // Of the formula's inputs, which leave out the scalar constants.
};

void infer_formula(ShapeContext& node, const FormulaParam& param) {
  const DataType dtype = onnx_ops::common_type(node, onnx_ops::TypeClass::kFloat);
  param.steps(node.input_count());
  Shape shape;
  for (int index = 0; index < node.input_count(); ++index) {
    shape = node.broadcast(shape, node.input(index).shape());
  }
  node.set_output(0, dtype, shape);
}

void replace_by_chain(Patch& patch, Value value, const Chain& chain) {
  const Node formula =
      patch.add_node(fusion::kCuda.op(kFormula), chain.inputs, FormulaParam::from(chain.steps));
  patch.replace(value, formula.output());
}

// These ask for fp32's range for what follows them, which a formula's rule would not.
bool grows_fast(Node node) {
  return node.is("Pow") || node.is("Exp") || node.is("Reciprocal") ||
         (node.is("Mul") && node.input(0) == node.input(1));
}

// The chain that ends in `last`, and then its reader. A value that the reader broadcasts stays
// apart: it would be computed many times over.
std::optional<Chain> with_reader(const std::optional<Chain>& chain, Node last) {
  const Value value = last.output();
  const Node reader = value.sole_consumer();
  if (!chain || !reader || !reader.output() || grows_fast(last) || grows_fast(reader)) {
    return std::nullopt;
  }
  const std::optional<Chain> longer = chain->followed_by(reader, value);
  return longer && same_shape(value.shape(), reader.output().shape()) ? longer : std::nullopt;
}

// Two formulas cannot be joined, so a chain grows only from its first node.
bool continues_a_chain(Node node) {
  for (int index = 0; index < node.input_count(); ++index) {
    const Node before = node.input(index).producer();
    if (before && before.output() == node.input(index) && with_reader(Chain::of(before), before)) {
      return true;
    }
  }
  return false;
}

void grow_chain(Node node, Patch& patch) {
  if (continues_a_chain(node)) {
    return;
  }
  Node last = node;
  std::optional<Chain> chain = Chain::of(node);
  while (std::optional<Chain> longer = with_reader(chain, last)) {
    chain = std::move(longer);
    last = last.output().sole_consumer();
  }
  if (last != node) {
    replace_by_chain(patch, last.output(), *chain);
  }
}

// One that no convolution has absorbed can still join the activation after it.
void batch_norm_to_chain(Node node, Patch& patch) {
  using Param = onnx_ops::BatchNormParam;
  if (!onnx_ops::is_channel_affine(node)) {
    return;
  }
  const Value x = node.input(Param::kData);
  std::vector<std::vector<float>> inputs(Param::kVariance + 1);
  for (int index = Param::kScale; index <= Param::kVariance; ++index) {
    if (!node.input(index).is_constant() || x.dtype() != DataType::kFloat32 || x.rank() < 2) {
      return;
    }
    inputs[index] = node.input(index).constant().to_vector<float>();
  }

  const float epsilon = node.param<Param>().epsilon;
  std::vector<float>& gains = inputs[Param::kScale];
  for (size_t channel = 0; channel < gains.size(); ++channel) {
    gains[channel] /= std::sqrt(inputs[Param::kVariance][channel] + epsilon);
  }

  std::vector<int64_t> dims(x.rank() - 1, 1);
  dims[0] = std::ssize(gains);
  Chain chain{{x}, {}};
  for (const auto& [op, index] : {std::pair(cuda::BinaryOp::kSub, Param::kMean),
                                  std::pair(cuda::BinaryOp::kMul, Param::kScale),
                                  std::pair(cuda::BinaryOp::kAdd, Param::kBias)}) {
    const std::vector<float>& values = inputs[index];
    chain.steps.push_back(
        {cuda::FormulaStep::kBinary, static_cast<int>(op), static_cast<int>(chain.inputs.size())});
    chain.inputs.push_back(patch.add_constant<float>(
        dims, [&](float* data) { std::copy(values.begin(), values.end(), data); }));
  }
  replace_by_chain(patch, node.output(), chain);
}

void add_chain_rewrite(const char* name, const char* domain, const char* op_type,
                       void (*rewrite)(Node, Patch&)) {
  add_rewrite(name, domain, op_type, rewrite).phase(kPhaseChains).device(fusion::kCuda.device);
}

bool register_formulas() {
  const char* domain = fusion::kCuda.domain;
  add_schema(domain, kFormula, infer_formula).inputs(1, cuda::Formula::kMostInputs).carries_range();
  add_plugin<Formula>(domain, kFormula);
  add_chain_rewrite("grow_chain", domain, kFormula, grow_chain);
  add_chain_rewrite("batch_norm_to_chain", "", "BatchNormalization", batch_norm_to_chain);

  for (const char* op_type : chain_operators()) {
    add_plugin<Formula>("", op_type);
    add_chain_rewrite("grow_chain", "", op_type, grow_chain);
  }
  return true;
}

MINI_INFER_ON_LOAD register_formulas();

}  // namespace
}  // namespace mini_infer::cuda_packs
