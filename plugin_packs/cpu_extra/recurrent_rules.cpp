#include <cctype>

#include "plugin_packs/cpu_extra/recurrent.h"

namespace mini_infer::cpu_packs {
namespace {

// Each function that has an alpha or a beta takes the next from the node's list.
class GateFunctionReader {
 public:
  GateFunctionReader(const RecurrentParam& param, ScalarType type)
      : alphas_(param.activation_alpha), betas_(param.activation_beta), type_(type) {}

  GateFunction read(std::string name) {
    enum Kind {
      kRelu,
      kTanh,
      kSigmoid,
      kSoftsign,
      kSoftplus,
      kAffine,
      kScaledTanh,
      kLeaky,
      kThreshold,
      kHard,
      kElu
    };
    for (char& letter : name) {
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    }

    switch (choice<Kind>("an activation", name,
                         {"relu", "tanh", "sigmoid", "softsign", "softplus", "affine", "scaledtanh",
                          "leakyrelu", "thresholdedrelu", "hardsigmoid", "elu"})) {
      case kRelu:
        return {kernel(ElementOp::kRelu)};
      case kTanh:
        return {kernel(ElementOp::kTanh)};
      case kSigmoid:
        return {kernel(ElementOp::kSigmoid)};
      case kSoftsign:
        return {kernel(ElementOp::kSoftsign)};
      case kSoftplus:
        return {kernel(ElementOp::kSoftplus)};
      case kAffine:
        return {.inner = take(alphas_, 1), .shift = take(betas_, 0)};
      case kScaledTanh:
        return {.kernel = kernel(ElementOp::kTanh),
                .inner = take(betas_, 1),
                .outer = take(alphas_, 1)};
      case kLeaky:
        return {kernel(ElementOp::kLeakyRelu, take(alphas_, 0.01F))};
      case kThreshold:
        return {kernel(ElementOp::kThreshold, take(alphas_, 1))};
      case kHard:
        return {kernel(ElementOp::kHardSigmoid, take(alphas_, 0.2F), take(betas_, 0.5F))};
      case kElu:
        return {kernel(ElementOp::kSelu, take(alphas_, 1), 1)};
    }
    return {};
  }

 private:
  cpu::RowKernel kernel(ElementOp op, float alpha = 0, float beta = 0) const {
    return cpu::find_kernel(op, type_, alpha, beta);
  }

  static float take(std::vector<float>& list, float otherwise) {
    if (list.empty()) {
      return otherwise;
    }
    const float first = list.front();
    list.erase(list.begin());
    return first;
  }

  std::vector<float> alphas_;
  std::vector<float> betas_;
  ScalarType type_;
};

}  // namespace

std::vector<GateFunctions> gate_functions(Node node) {
  const auto param = node.param<RecurrentParam>();
  const Cell cell = cell_of(node);
  const size_t each = cell == Cell::kLstm ? 3 : cell == Cell::kGru ? 2 : 1;
  const size_t count = each * param.directions();
  require(param.activations.empty() || param.activations.size() >= count, "activations has ",
          param.activations.size(), " entries, but needs ", count);

  GateFunctionReader reader(param, computed_type(node.input(0)));
  std::vector<GateFunctions> functions(param.directions());
  for (size_t i = 0; i < count; ++i) {
    const char* usual = cell != Cell::kPlain && i % each == 0 ? "Sigmoid" : "Tanh";
    functions[i / each][i % each] =
        reader.read(param.activations.empty() ? usual : param.activations[i]);
  }
  return functions;
}

void infer_recurrent(ShapeContext& node, const RecurrentParam& param) {
  using enum RecurrentParam::Input;
  const DataType dtype = common_type(node, TypeClass::kFloat, kData, kLengths);
  for (const int input : {kInitialH, kInitialC, kPeepholes}) {
    require(!node.input(input) || node.input(input).dtype() == dtype, "input ", input,
            " must have the data's type");
  }
  require_rank(node, kData, 3);
  require_rank(node, kRecurrence, 3);
  require_type(node, kLengths, TypeClass::kIndex);
  require(param.clip.value_or(1) > 0, "clip must be positive");

  const Value x = node.input(kData);
  const Dim steps = x.dim(param.batch_first ? 1 : 0);
  const Dim batch = x.dim(param.batch_first ? 0 : 1);
  const Dim hidden = param.hidden_size ? *param.hidden_size : node.input(kRecurrence).dim(2);
  const Dim directions = param.directions();
  const Dim gates = hidden * gate_count(cell_of(node));
  const Shape state =
      param.batch_first ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden};

  require_shape(node, kWeights, {directions, gates, x.dim(2)});
  require_shape(node, kRecurrence, {directions, gates, hidden});
  require_shape(node, kBias, {directions, 2 * gates});
  require_shape(node, kLengths, {batch});
  require_shape(node, kInitialH, state);
  require_shape(node, kInitialC, state);
  require_shape(node, kPeepholes, {directions, 3 * hidden});

  Shape all = state;
  all.insert(all.begin() + (param.batch_first ? 1 : 0), steps);
  node.set_output(RecurrentParam::kAll, dtype, all);
  node.set_output(RecurrentParam::kFinalH, dtype, state);
  node.set_output(RecurrentParam::kFinalC, dtype, state);
}

}  // namespace mini_infer::cpu_packs
