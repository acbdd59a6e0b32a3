#include "plugin_packs/cuda_basic/chain.h"

#include "plugin_packs/common/fusion/activation.h"
#include "plugin_packs/common/fusion/target.h"
#include "plugin_packs/common/onnx/elementwise.h"
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/cuda_basic/operator_table.h"

namespace mini_infer::cuda_packs {
namespace {

using cuda::BinaryOp;
using cuda::FormulaStep;
using cuda::UnaryOp;

constexpr size_t kCodesPerStep = 4;

constexpr Named<UnaryOp> kUnaryOps[] = {
    {"Abs", UnaryOp::kAbs},           {"Neg", UnaryOp::kNeg},
    {"Sign", UnaryOp::kSign},         {"Sqrt", UnaryOp::kSqrt},
    {"Exp", UnaryOp::kExp},           {"Reciprocal", UnaryOp::kReciprocal},
    {"Log", UnaryOp::kLog},           {"Erf", UnaryOp::kErf},
    {"Sin", UnaryOp::kSin},           {"Cos", UnaryOp::kCos},
    {"Atan", UnaryOp::kAtan},         {"Floor", UnaryOp::kFloor},
    {"Ceil", UnaryOp::kCeil},         {"Round", UnaryOp::kRound},
    {"Softplus", UnaryOp::kSoftplus}, {"Mish", UnaryOp::kMish},
    {"Softsign", UnaryOp::kSoftsign}, {"Elu", UnaryOp::kElu},
    {"Selu", UnaryOp::kElu},          {"Swish", UnaryOp::kSwish}};

constexpr Named<BinaryOp> kBinaryOps[] = {
    {"Add", BinaryOp::kAdd},      {"Sum", BinaryOp::kAdd}, {"Sub", BinaryOp::kSub},
    {"Mul", BinaryOp::kMul},      {"Div", BinaryOp::kDiv}, {"Pow", BinaryOp::kPow},
    {"Min", BinaryOp::kMin},      {"Max", BinaryOp::kMax}, {"PRelu", BinaryOp::kPRelu},
    {"Mod", BinaryOp::kRemainder}};

constexpr const char* kActivations[] = {"Relu",        "LeakyRelu", "Sigmoid", "Tanh",
                                        "HardSigmoid", "HardSwish", "Gelu"};

std::optional<FormulaStep> unary_step(Node node) {
  if (const auto activation = fusion::activation_of(node).as<cuda::Activation>(); activation.kind) {
    return FormulaStep{.kind = FormulaStep::kActivation,
                       .op = activation.kind,
                       .alpha = activation.alpha,
                       .beta = activation.beta};
  }
  const std::optional<UnaryOp> op = find_op(node, kUnaryOps);
  if (!op) {
    return std::nullopt;
  }
  const auto selu = node.param<onnx_ops::SeluParam>();
  return FormulaStep{
      .op = static_cast<int>(*op), .alpha = selu.alpha, .beta = node.is("Selu") ? selu.gamma : 1};
}

// False if the operand is of another type than the running value.
bool add_binary_step(Chain& chain, BinaryOp op, Value operand, bool reversed) {
  FormulaStep step{.kind = FormulaStep::kBinary, .op = static_cast<int>(op), .reversed = reversed};
  const bool only_scales = std::any_of(chain.inputs.begin(), chain.inputs.end(),
                                       [&](Value input) { return input.rank() >= operand.rank(); });

  if (const std::optional<float> number = onnx_ops::scalar(operand); number && only_scales) {
    step.alpha = *number;
  } else if (operand.dtype() == chain.inputs[0].dtype()) {
    const auto known = std::find(chain.inputs.begin(), chain.inputs.end(), operand);
    step.operand = static_cast<int>(known - chain.inputs.begin());
    if (known == chain.inputs.end()) {
      chain.inputs.push_back(operand);
    }
  } else {
    return false;
  }
  chain.steps.push_back(step);
  return true;
}

// The running value is the node's input at `port`.
std::optional<Chain> extended(Chain chain, Node node, int port) {
  if (const std::optional<FormulaStep> step = unary_step(node)) {
    chain.steps.push_back(*step);
  } else if (const std::optional<BinaryOp> op = find_op(node, kBinaryOps)) {
    if (*op == BinaryOp::kRemainder && !node.param<onnx_ops::ModParam>().fmod) {
      return std::nullopt;
    }
    for (int other = 0; other < node.input_count(); ++other) {
      if (other != port && !add_binary_step(chain, *op, node.input(other), other < port)) {
        return std::nullopt;
      }
    }
  } else {
    return std::nullopt;
  }

  const bool fits = chain.steps.size() <= cuda::Formula::kMostSteps &&
                    chain.inputs.size() <= cuda::Formula::kMostInputs;
  return fits && node.output().dtype() == chain.inputs[0].dtype() ? std::optional(chain)
                                                                  : std::nullopt;
}

}  // namespace

FormulaParam FormulaParam::from(const std::vector<FormulaStep>& steps) {
  FormulaParam param;
  for (const FormulaStep& step : steps) {
    param.codes.insert(param.codes.end(), {step.kind, step.op, step.operand, step.reversed});
    param.numbers.insert(param.numbers.end(), {step.alpha, step.beta});
  }
  return param;
}

std::vector<FormulaStep> FormulaParam::steps(int input_count) const {
  const size_t count = numbers.size() / 2;
  require(count <= cuda::Formula::kMostSteps && codes.size() == count * kCodesPerStep,
          "codes and numbers do not describe a formula");

  std::vector<FormulaStep> steps;
  for (size_t index = 0; index < count; ++index) {
    const int64_t* code = &codes[index * kCodesPerStep];
    require(FormulaStep::kUnary <= code[0] && code[0] <= FormulaStep::kBinary &&
                FormulaStep::kNumber <= code[2] && code[2] < input_count,
            "step ", index, " of the formula is invalid");
    steps.push_back({static_cast<FormulaStep::Kind>(code[0]), static_cast<int>(code[1]),
                     static_cast<int>(code[2]), code[3] != 0, numbers[2 * index],
                     numbers[2 * index + 1]});
  }
  return steps;
}

std::optional<Chain> Chain::of(Node node) {
  if (!node.input(0) || !Floats::contains(node.output().dtype())) {
    return std::nullopt;
  }
  if (node.is(kFormula, fusion::kCuda.domain)) {
    Chain chain{{}, node.param<FormulaParam>().steps(node.input_count())};
    for (int index = 0; index < node.input_count(); ++index) {
      chain.inputs.push_back(node.input(index));
    }
    return chain;
  }
  // Starting from the other operand lets a scalar in front become a number.
  const int port = node.input_count() == 2 && onnx_ops::scalar(node.input(0)) ? 1 : 0;
  return extended({{node.input(port)}, {}}, node, port);
}

std::optional<Chain> Chain::followed_by(Node reader, Value value) const {
  if (reader.input(0) == value) {
    return extended(*this, reader, 0);
  }
  const bool is_second = reader.input(1) == value && find_op(reader, kBinaryOps);
  return is_second ? extended(*this, reader, 1) : std::nullopt;
}

std::vector<const char*> chain_operators() {
  std::vector<const char*> names(std::begin(kActivations), std::end(kActivations));
  for (const auto& row : kUnaryOps) {
    names.push_back(row.name);
  }
  for (const auto& row : kBinaryOps) {
    names.push_back(row.name);
  }
  return names;
}

}  // namespace mini_infer::cuda_packs
