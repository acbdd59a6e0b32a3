// Arithmetic, comparisons, logic and activations.
#include "plugin_packs/common/onnx/elementwise.h"

#include "kernels/cpu/basic/reduce.h"
#include "plugin_packs/common/cpu/plugin.h"

namespace mini_infer::cpu_packs {
namespace {

using enum ElementOp;

struct Formula {
  ElementOp op;
  float alpha = 0;
  float beta = 0;
};

struct ElementwiseOperator {
  const char* op_type;
  ElementOp op;
};

// Where fields choose the operation, formula_of has the last word.
constexpr ElementwiseOperator kElementwiseOperators[] = {
    {"Abs", kAbs},
    {"Acos", kAcos},
    {"Acosh", kAcosh},
    {"Add", kAdd},
    {"And", kBitAnd},
    {"Asin", kAsin},
    {"Asinh", kAsinh},
    {"Atan", kAtan},
    {"Atanh", kAtanh},
    {"BitShift", kShiftRight},
    {"BitwiseAnd", kBitAnd},
    {"BitwiseNot", kBitNot},
    {"BitwiseOr", kBitOr},
    {"BitwiseXor", kBitXor},
    {"Ceil", kCeil},
    {"Celu", kCelu},
    {"Cos", kCos},
    {"Cosh", kCosh},
    {"Div", kDivide},
    {"Elu", kSelu},
    {"Equal", kEqual},
    {"Erf", kErf},
    {"Exp", kExp},
    {"Expm1", kExpm1},
    {"Floor", kFloor},
    {"Gelu", kGelu},
    {"Greater", kGreater},
    {"GreaterOrEqual", kGreaterOrEqual},
    {"HardSigmoid", kHardSigmoid},
    {"HardSwish", kHardSwish},
    {"IsInf", kIsInf},
    {"IsNaN", kIsNan},
    {"LeakyRelu", kLeakyRelu},
    {"Less", kLess},
    {"LessOrEqual", kLessOrEqual},
    {"Log", kLog},
    {"Log1p", kLog1p},
    {"Mish", kMish},
    {"Mod", kModulo},
    {"Mul", kMultiply},
    {"Neg", kNegate},
    {"Not", kNot},
    {"Or", kBitOr},
    {"PRelu", kPrelu},
    {"Reciprocal", kReciprocal},
    {"Relu", kRelu},
    {"Round", kRound},
    {"Selu", kSelu},
    {"Shrink", kShrink},
    {"Sigmoid", kSigmoid},
    {"Sign", kSign},
    {"Sin", kSin},
    {"Sinh", kSinh},
    {"Softplus", kSoftplus},
    {"Softsign", kSoftsign},
    {"Sqrt", kSqrt},
    {"Sub", kSubtract},
    {"Swish", kSwish},
    {"Tan", kTan},
    {"Tanh", kTanh},
    {"ThresholdedRelu", kThreshold},
    {"Where", kSelect},
    {"Xor", kBitXor},
};

Formula formula_of(Node node) {
  const auto is_node = [&](const ElementwiseOperator& entry) { return node.is(entry.op_type); };
  const ElementOp op =
      std::find_if(std::begin(kElementwiseOperators), std::end(kElementwiseOperators), is_node)->op;

  switch (op) {
    case kCelu:
    case kSwish:
    case kThreshold:
      return {op, node.param<AlphaParam>().alpha};
    case kGelu:
      return {node.param<GeluParam>().uses_tanh() ? kGeluTanh : kGelu};
    case kHardSigmoid:
      return {op, node.param<HardSigmoidParam>().alpha, node.param<HardSigmoidParam>().beta};
    case kIsInf:
      return {op, node.param<IsInfParam>().detect_negative ? 1.0F : 0.0F,
              node.param<IsInfParam>().detect_positive ? 1.0F : 0.0F};
    case kLeakyRelu:
      return {op, node.param<LeakyReluParam>().alpha};
    case kModulo:
      return {node.param<ModParam>().fmod ? kRemainder : kModulo};
    case kSelu:
      return {op, node.param<SeluParam>().alpha,
              node.is("Elu") ? 1 : node.param<SeluParam>().gamma};
    case kShiftRight:
      return {node.param<BitShiftParam>().leftward() ? kShiftLeft : kShiftRight};
    case kShrink:
      return {op, node.param<ShrinkParam>().lambd, node.param<ShrinkParam>().bias};
    default:
      return {op};
  }
}

// Offers the output's place to each of the first `count` inputs that is stored just as it is.
void offer_places(const Setup& setup, int count) {
  const Tensor y = setup.output();
  for (int index = 0; index < count; ++index) {
    const Tensor x = setup.input(index);
    if (x.dtype() == y.dtype() && x.size() == y.size() && x.layout() == y.layout()) {
      setup.offer_in_place(index);
    }
  }
}

class Elementwise : public ComputingPlugin<Elementwise> {
 public:
  static constexpr bool kAnyLayout = true;

  bool accept(Node node) {
    const Formula formula = formula_of(node);
    const ScalarType type = computed_type(node.input(node.input_count() - 1));
    kernel_ = cpu::find_kernel(formula.op, type, formula.alpha, formula.beta);
    return static_cast<bool>(kernel_);
  }

  static StridedLoop configure(const Setup& setup) {
    offer_places(setup, setup.input_count());
    std::vector<Tensor> inputs;
    inputs.reserve(setup.input_count());
    for (int index = 0; index < setup.input_count(); ++index) {
      inputs.push_back(setup.input(index));
    }
    return broadcast_loop(setup.output(), inputs);
  }

  void enqueue(const Call& call, const StridedLoop& loop) const {
    std::array<const void*, cpu::kMaxOperands - 1> inputs{};
    for (int index = 0; index < call.input_count(); ++index) {
      inputs[index] = call.input(index).raw();
    }
    cpu::map_elements(kernel_, loop, inputs, call.output().raw(), parallel_of(call));
  }

 private:
  cpu::RowKernel kernel_;
};

bool add_elementwise_operators() {
  for (const ElementwiseOperator& entry : kElementwiseOperators) {
    add_plugin<Elementwise>("", entry.op_type)
        .accepts(entry.op == kSelect ? movable_types() : std::vector<DataType>());
  }
  return true;
}

MINI_INFER_ON_LOAD add_elementwise_operators();

// Any number of inputs, combined from left to right.
class Variadic : public ComputingPlugin<Variadic> {
 public:
  static constexpr bool kAnyLayout = true;

  bool accept(Node node) {
    const ElementOp op = node.is("Max") ? kMax : node.is("Min") ? kMin : kAdd;
    combine_ = cpu::find_kernel(op, computed_type(node.output()));
    averages_ = node.is("Mean");
    return true;
  }

  // A loop for each input but the first.
  static std::vector<StridedLoop> configure(const Setup& setup) {
    // With more inputs, a later one may be the same tensor as the one that is overwritten.
    offer_places(setup, setup.input_count() <= 2 ? setup.input_count() : 0);

    std::vector<StridedLoop> loops;
    for (int index = 1; index < setup.input_count(); ++index) {
      const Tensor so_far = index == 1 ? setup.input(0) : setup.output();
      loops.push_back(broadcast_loop(setup.output(), {so_far, setup.input(index)}));
    }
    return loops;
  }

  void enqueue(const Call& call, const std::vector<StridedLoop>& loops) const {
    const OutputTensor y = call.output();
    if (loops.empty()) {
      return copy_input_to_output(call);
    }
    for (int index = 1; index < call.input_count(); ++index) {
      const void* so_far = index == 1 ? call.input(0).raw() : y.raw();
      cpu::map_elements(combine_, loops[index - 1], {so_far, call.input(index).raw()}, y.raw(),
                        parallel_of(call));
    }
    if (averages_) {
      cpu::divide_elements(scalar_type(y), y.raw(), y.size(), call.input_count(),
                           parallel_of(call));
    }
  }

 private:
  cpu::RowKernel combine_;
  bool averages_ = false;
};

MINI_INFER_ON_LOAD add_plugins<Variadic>({"Max", "Min", "Sum", "Mean"});

class Pow : public ComputingPlugin<Pow> {
 public:
  static constexpr bool kAnyLayout = true;

  bool accept(Node node) {
    const ScalarType base = computed_type(node.input(0));
    const Value exponent = node.input(1);
    const bool is_real = is_float(node.input(0).dtype());

    ElementOp op = !is_real && is_float(exponent.dtype()) ? kPowerOfDouble : kPower;
    exponent_type_ = op == kPowerOfDouble ? ScalarType::kFloat64 : base;
    if (is_real && exponent.is_constant() && product(exponent.shape()).is(1)) {
      const auto value = exponent.constant().scalar<double>();
      op = value == 2 ? kSquare : value == 3 ? kCube : op;
    }
    kernel_ = cpu::find_kernel(op, base);
    return true;
  }

  StridedLoop configure(const Setup& setup) const {
    offer_places(setup, 1);
    if (scalar_type(setup.input(1)) != exponent_type_) {
      setup.reserve_workspace(setup.input(1).size() * cpu::bytes_of(exponent_type_));
    }
    return broadcast_loop(setup.output(), {setup.input(0), setup.input(1)});
  }

  void enqueue(const Call& call, const StridedLoop& loop) const {
    const void* exponents = call.input(1).raw();
    if (scalar_type(call.input(1)) != exponent_type_) {
      cast_elements(call, call.input(1), exponent_type_, call.workspace());
      exponents = call.workspace();
    }
    cpu::map_elements(kernel_, loop, {call.input(0).raw(), exponents}, call.output().raw(),
                      parallel_of(call));
  }

 private:
  cpu::RowKernel kernel_;
  ScalarType exponent_type_ = ScalarType::kFloat32;
};

REGISTER_PLUGIN(Pow, "", "Pow");

class Clip : public ComputingPlugin<Clip, ClipParam> {
 public:
  static constexpr bool kAnyLayout = true;
  static constexpr int kFirstSetting = 1;

  static StridedLoop configure(const Setup& setup) {
    setup.offer_in_place();
    return broadcast_loop(setup.output(), {setup.input(0)});
  }

  void enqueue(const Call& call, const StridedLoop& loop) const {
    const Element low = bound(call, 1, param().min, kMax);
    const Element high = bound(call, 2, param().max, kMin);
    cpu::map_elements(cpu::find_kernel(kClip, scalar_type(call.output())), loop,
                      {call.input(0).raw(), low.bytes, high.bytes}, call.output().raw(),
                      parallel_of(call));
  }

 private:
  static Element bound(const Call& call, int input, std::optional<float> field, ElementOp applied) {
    const ScalarType type = scalar_type(call.output());
    if (call.has_input(input)) {
      return Element::of(call.input(input), type);
    }
    if (field) {
      return Element::of(*field, type);
    }
    Element neutral;
    cpu::fill_with_identity({type, applied}, neutral.bytes, 1);
    return neutral;
  }
};

REGISTER_PLUGIN(Clip, "", "Clip");

}  // namespace
}  // namespace mini_infer::cpu_packs
